#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "hd/header.hpp"

namespace hd {

/// A rectangle of data left out of the search: samples [first_sample, end_sample) of channels
/// [first_channel, end_channel), numbered from 0 in file order.
struct MaskedRegion {
    std::int64_t first_sample = 0;
    std::int64_t end_sample = std::numeric_limits<std::int64_t>::max();
    int first_channel = 0;
    int end_channel = 0;

    friend bool operator==(const MaskedRegion&, const MaskedRegion&) = default;
};

/// What the user asks to leave out of an observation, in order of first sample and then of first channel.
///
/// Each of `zap` lists channels (from 0, in file order) or frequencies, with inclusive ranges: "100-120", "5,7,9",
/// "1200-1210MHz". Bad text throws ConfigError. Each of `mask_files` is a text file or an rfifind mask
/// (docs/inputs.md); a bad one throws InputError.
std::vector<MaskedRegion> user_mask(const Header& header, std::span<const std::string> zap,
                                    std::span<const std::string> mask_files);

}  // namespace hd
