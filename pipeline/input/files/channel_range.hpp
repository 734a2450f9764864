#pragma once

#include <cstddef>
#include <cstdint>

#include "hd/source.hpp"

namespace hd::input {

/// Where some neighbouring channels lie in packed spectra: so many bytes, `pieces` times in each spectrum.
struct ChannelRange {
    /// If they are `interleaved`, the products of a channel lie side by side.
    ChannelRange(const Source& source, int first_channel, int channels, bool interleaved = false);

    /// Copies them out of `count` spectra. Returns the end of what it wrote.
    std::byte* copy(const std::byte* spectra, std::int64_t count, std::byte* out) const;

    int pieces;
    std::int64_t stride, offset, bytes;
};

}  // namespace hd::input
