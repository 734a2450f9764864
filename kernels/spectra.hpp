#pragma once

#include <bit>
#include <cmath>
#include <cstddef>

#include "hd/source.hpp"
#include "kernels/rows.hpp"

namespace hd::kernels {

/// Packed spectra on the device, beginning at the start of a chunk.
struct Spectra {
    const std::uint8_t* data = nullptr;
    Packing packing;
    int channels = 0;
    int samples = 0;
    int chunk = 0;
    int skip = 0;                     ///< spectra at the front that lie before the data
    const float* scales = nullptr;    ///< [row][scale, offset][summed][channels], if the packing has rows
    int row_phase = 0;                ///< spectra of the first row that came before these
    std::uint8_t* missing = nullptr;  ///< [samples]; see is_missing

    /// One unsigned byte for each channel: the commonest form, which has kernels of its own.
    [[nodiscard]] bool plain() const {
        return packing.bits == 8 && packing.kind == SampleKind::unsigned_integer && packing.summed == 1 &&
               packing.row_samples == 0;
    }
    [[nodiscard]] constexpr int chunks() const { return divide_up(samples, chunk); }
    [[nodiscard]] HD_BOTH std::int64_t index(int t, int product) const {
        return (static_cast<std::int64_t>(t) * packing.products + product) * channels;
    }
    /// The scales of spectrum `t`; its offsets follow summed * channels later.
    [[nodiscard]] HD_BOTH const float* scales_of(int t) const {
        return scales +
               static_cast<std::int64_t>((t + row_phase) / packing.row_samples) * 2 * packing.summed * channels;
    }
};

/// The bits of the `index`-th packed value.
HD_BOTH std::uint32_t packed_code(const std::uint8_t* data, int bits, bool big_endian, std::int64_t index) {
    if (bits == 8) return data[index];
    if (bits < 8) {
        const int low = static_cast<int>(index * bits & 7);
        return data[index * bits >> 3] >> (big_endian ? 8 - bits - low : low) & ((1U << bits) - 1);
    }
    const int bytes = bits / 8;
    std::uint32_t code = 0;
    for (int i = 0; i < bytes; ++i) {
        code |= static_cast<std::uint32_t>(data[index * bytes + i]) << 8 * (big_endian ? bytes - 1 - i : i);
    }
    return code;
}

HD_BOTH float decode(std::uint32_t code, int bits, SampleKind kind) {
    if (kind == SampleKind::floating) return std::bit_cast<float>(code);
    if (kind == SampleKind::unsigned_integer && bits == 32) return static_cast<float>(code);
    const int spare = kind == SampleKind::signed_integer ? 32 - bits : 0;
    return static_cast<float>(static_cast<std::int32_t>(code << spare) >> spare);
}

HD_BOTH float intensity(const Spectra& in, int t, int channel) {
    const Packing& p = in.packing;
    float total = 0;
    for (int product = 0; product < p.summed; ++product) {
        float value =
            decode(packed_code(in.data, p.bits, p.big_endian, in.index(t, product) + channel), p.bits, p.kind);
        if (p.row_samples != 0) {
            const float* scale = in.scales_of(t) + std::ptrdiff_t{product} * in.channels + channel;
            value = value * scale[0] + scale[std::ptrdiff_t{p.summed} * in.channels];
        }
        total += value;
    }
    return total;
}

/// Whether spectrum `t` is filler, such as a recorder writes for lost packets: one value in every channel, or a copy
/// of a neighbour in its chunk. A spectrum at the top of the range is not: a bright pulse can do that.
HD_BOTH bool is_missing(const Spectra& in, int t) {
    const Packing& p = in.packing;
    if (t < in.skip) return true;
    if (in.channels < (p.bits < 8 ? 32 : 8)) return false;  // noise would look the same too often
    const auto code = [&](int time, int channel) {
        return packed_code(in.data, p.bits, p.big_endian, in.index(time, 0) + channel);
    };
    const std::uint32_t middle = code(t, in.channels / 2);
    const std::uint32_t top = ~0U >> (32 - p.bits) >> (p.kind == SampleKind::signed_integer ? 1 : 0);
    const int step = (in.channels / 256) | 1;
    bool level = true;
    bool as_before = t % in.chunk != 0 && t > in.skip;
    bool as_after = (t + 1) % in.chunk != 0 && t + 1 < in.samples;
    for (int i = 0; i < in.channels && (level || as_before || as_after); i += step) {
        const int channel = (i + in.channels / 2) % in.channels;
        const std::uint32_t here = code(t, channel);
        level = level && here == middle;
        as_before = as_before && here == code(t - 1, channel);
        as_after = as_after && here == code(t + 1, channel);
    }
    if (level) return middle != top || p.kind == SampleKind::floating;
    return as_before || as_after;
}

}  // namespace hd::kernels
