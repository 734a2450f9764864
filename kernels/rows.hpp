#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

namespace hd::kernels {

/// Kernels start writing at a multiple of this many samples, and may write up to the next multiple past their end.
inline constexpr int vector_samples = 32;

/// Cleaning works on tiles of this many samples, which is also the widest pulse that a level of the pyramid measures.
inline constexpr int tile_bits = 3;
inline constexpr int tile_samples = 1 << tile_bits;

/// The standard deviation of white noise, in counts, in the rows that hold one channel and one part of the band.
/// Larger loses less to rounding; smaller lets brighter pulses through before 16 bits saturate.
inline constexpr float channel_sigma = 32;
inline constexpr float part_sigma = 4;

/// A view of rows of samples, time contiguous, each a circular buffer. Sample 0 is wherever the view was taken.
template <class T>
struct RowsOf {
    T* data = nullptr;
    std::int64_t stride = 0;  ///< from row to row; a multiple of vector_samples
    int capacity = 0;         ///< samples in a row; a multiple of vector_samples
    int origin = 0;           ///< the place of sample 0

    /// Where in a row sample `i` is kept, for -capacity <= i <= capacity.
    [[nodiscard]] HD_BOTH int place(int i) const {
        const int at = origin + i;
        if (at < 0) return at + capacity;
        return at >= capacity ? at - capacity : at;
    }
    [[nodiscard]] HD_BOTH T* row(int r) const { return data + r * stride; }
    [[nodiscard]] HD_BOTH T& at(int r, int i) const { return row(r)[place(i)]; }
    [[nodiscard]] HD_BOTH RowsOf from(int i) const { return {data, stride, capacity, place(i)}; }
};

/// In rows of channels, a count of 0 means that there are no data. Data that would round to 0 become +1 or -1.
using Rows = RowsOf<std::int16_t>;

template <class T>
HD_BOTH T lesser(T a, T b) {
    return b < a ? b : a;
}

template <class T>
HD_BOTH T greater(T a, T b) {
    return a < b ? b : a;
}

template <class T>
HD_BOTH T bounded(T value, T low, T high) {
    return lesser(greater(value, low), high);
}

template <class T>
constexpr T square(T value) {
    return value * value;
}

template <class T>
constexpr T divide_up(T value, T step) {
    return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
    return divide_up(value, step) * step;
}

HD_BOTH int saturate(int value) { return bounded(value, -32768, 32767); }

/// Adding 1.5 * 2^23 to a float leaves no fraction, and vectorises.
inline constexpr float rounder = 12582912;

/// The nearest whole number, within 16 bits.
HD_BOTH int to_count(float value) { return static_cast<int>(bounded(value, -32768.0F, 32767.0F) + rounder - rounder); }

/// What stands for data that round to 0 at sample `i`. It alternates, so that the noise gets no mean.
HD_BOTH int least_count(std::int64_t i) { return (i & 1) != 0 ? -1 : 1; }

/// A gain below 1 in 15-bit fixed point. It is made odd, so that no product is an exact tie, which would round upwards
/// and give the noise a mean.
constexpr std::int16_t fixed_gain(double gain) { return static_cast<std::int16_t>(static_cast<int>(gain * 32768) | 1); }

/// Keeps the noise the same when two samples are added.
inline constexpr std::int16_t pair_gain = fixed_gain(0.70710678);

HD_BOTH int apply_gain(int sum, int gain) { return (saturate(sum) * gain + 16384) >> 15; }

/// Sample `i` of a level of the pyramid, from two of the level before.
HD_BOTH int halved(int first, int second, int i) {
    const int count = apply_gain(first + second, pair_gain);
    return count != 0 || (first | second) == 0 ? count : least_count(i);
}

}  // namespace hd::kernels
