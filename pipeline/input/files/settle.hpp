#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "hd/input.hpp"
#include "pipeline/base/io/file.hpp"

namespace hd::input {

/// What a header leaves open about its packing.
struct Doubts {
    bool sign = false;       ///< whether 8- or 16-bit integers are signed
    bool products = false;   ///< whether three or four products are Stokes parameters or coherencies
    bool bit_order = false;  ///< whether the earlier of the values in a byte is in its higher bits
};

/// Runs of spectra from all over bytes [begin, end) of a file, whose start alone may be blank.
std::vector<std::byte> sample_spectra(const File& file, std::int64_t begin, std::int64_t end, const Header& header,
                                      const Packing& packing);

/// The packing to read with: what the user has set, else what `spectra` plainly show, else `packing`, the header's.
Packing settle_packing(const Header& header, Packing packing, Doubts doubts, std::span<const std::byte> spectra,
                       const InputOptions& options);

}  // namespace hd::input
