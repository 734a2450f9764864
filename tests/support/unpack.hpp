#pragma once

// A plain reading of hd::Packing, one value at a time: the oracle for readers and for the kernels that unpack.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "hd/source.hpp"

namespace hd::reference {

/// Value number `index` of packed data.
inline double packed_value(std::span<const std::byte> data, const Packing& packing, std::int64_t index) {
    const int bits = packing.bits;
    const std::int64_t start = index * bits;
    std::uint32_t word = 0;
    if (bits < 8) {
        const auto shift = packing.big_endian ? 8 - bits - start % 8 : start % 8;
        word = (std::to_integer<std::uint32_t>(data[start / 8]) >> shift) & ((1U << bits) - 1);
    }
    for (int i = 0; i < bits / 8; ++i) {
        const int shift = packing.big_endian ? bits - 8 - 8 * i : 8 * i;
        word |= std::to_integer<std::uint32_t>(data[start / 8 + i]) << shift;
    }
    if (packing.kind == SampleKind::floating) return std::bit_cast<float>(word);
    const bool negative = packing.kind == SampleKind::signed_integer && (word >> (bits - 1)) != 0;
    return static_cast<double>(std::int64_t{word} - (negative ? std::int64_t{1} << bits : 0));
}

/// Spectra [first, first + count) as the source delivers them. `first` is a multiple of 8.
inline std::vector<std::byte> packed(const Source& source, std::int64_t first, std::int64_t count) {
    // Not zeros, so that bytes which the source fails to fill stand out.
    std::vector<std::byte> data(source.packing().bytes(count, source.header().channels()), std::byte{0xa5});
    source.read(first, count, data.data());
    return data;
}

/// Total intensity of spectra [first, first + count), as [time][channel] in file order.
inline std::vector<float> unpack(const Source& source, std::int64_t first, std::int64_t count) {
    const Packing& packing = source.packing();
    const std::int64_t channels = source.header().channels();
    const std::int64_t lead = first % 8;
    const std::vector<std::byte> data = packed(source, first - lead, count + lead);
    std::vector<float> scale(packing.summed * channels, 1);
    std::vector<float> offset(packing.summed * channels, 0);
    std::vector<float> total(count * channels);
    for (std::int64_t t = 0; t < count; ++t) {
        if (packing.row_samples != 0 && (t == 0 || (first + t) % packing.row_samples == 0)) {
            source.read_scales((first + t) / packing.row_samples, scale, offset);
        }
        for (std::int64_t c = 0; c < channels; ++c) {
            double sum = 0;
            for (int p = 0; p < packing.summed; ++p) {
                const double value = packed_value(data, packing, ((lead + t) * packing.products + p) * channels + c);
                sum += value * scale[p * channels + c] + offset[p * channels + c];
            }
            total[t * channels + c] = static_cast<float>(sum);
        }
    }
    return total;
}

/// Total intensity of a whole observation.
inline std::vector<float> unpack(const Source& source) { return unpack(source, 0, source.header().samples); }

}  // namespace hd::reference
