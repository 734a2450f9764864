#include "pipeline/input/files/channel_range.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace hd {
namespace input {

ChannelRange::ChannelRange(const Source& source, int first_channel, int channels, bool interleaved)
    : pieces(interleaved ? 1 : source.packing().products),
      stride(source.packing().bytes(1, source.header().channels()) / pieces),
      offset(source.packing().bytes(1, first_channel) / pieces),
      bytes(source.packing().bytes(1, channels) / pieces) {}

std::byte* ChannelRange::copy(const std::byte* spectra, std::int64_t count, std::byte* out) const {
    // Each piece is a miss in the cache, and too far from the last for the processor to see it coming.
    constexpr std::int64_t ahead = 16;
    const std::byte* from = spectra + offset;
    for (std::int64_t left = count * pieces; left > 0; --left, from += stride, out += bytes) {
        if (left > ahead) {
            __builtin_prefetch(from + ahead * stride);
            __builtin_prefetch(from + ahead * stride + bytes - 1);
        }
        std::memcpy(out, from, bytes);
    }
    return out;
}

}  // namespace input

void Source::read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                           std::byte* out) const {
    constexpr std::int64_t together = 256;
    const input::ChannelRange range(*this, first_channel, channels);
    const std::int64_t spectrum = range.pieces * range.stride;
    std::vector<std::byte> spectra(together * spectrum);
    for (std::int64_t start = first / 8 * 8; start < first + count; start += together) {
        const std::int64_t end = std::min(start + together, first + count);
        read(start, end - start, spectra.data());
        const std::int64_t wanted = std::max(start, first);
        out = range.copy(&spectra[(wanted - start) * spectrum], end - wanted, out);
    }
}

}  // namespace hd
