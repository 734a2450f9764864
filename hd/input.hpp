#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "hd/source.hpp"

namespace hd {

/// Answers to what some headers leave open. What is not set is settled from the header and the data.
struct InputOptions {
    std::optional<bool> signed_samples{};   ///< whether 8- and 16-bit integers are signed
    std::optional<bool> high_bits_first{};  ///< whether the earlier 1-, 2- or 4-bit value is in a byte's higher bits
    std::optional<int> summed_products{};   ///< total intensity is the first product (1) or the first two (2)
    bool join = true;                       ///< whether group_observations() may put several files in a group
};

/// Sorts files into observations, in the order in which each is first named. The sub-bands and consecutive stretches
/// of one observation form one group (docs/inputs.md). Every other file is a group of its own, also one that cannot be
/// read: its error comes from open_observation.
std::vector<std::vector<std::filesystem::path>> group_observations(std::span<const std::filesystem::path> files,
                                                                   const InputOptions& options = {});

/// Opens the files of one observation, whose format is found from their content. Throws InputError.
std::unique_ptr<Source> open_observation(std::span<const std::filesystem::path> files,
                                         const InputOptions& options = {});

/// Presents packed spectra without copying them: `data` must outlive the source. If header.samples is 0 it becomes
/// the number of whole spectra in `data`. There are no scales, so packing.row_samples must be 0. Throws InputError.
std::unique_ptr<Source> memory_source(Header header, Packing packing, std::span<const std::byte> data);

}  // namespace hd
