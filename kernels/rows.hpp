#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

namespace hd::kernels {

/// Kernels start writing at a multiple of this many samples, and may write up to the next multiple past their end.
inline constexpr int vector_samples = 32;

/// The standard deviation of white noise, in counts, in the rows that hold one channel, one group of channels and one
/// part of the band. Larger loses less to rounding; smaller lets brighter pulses through before 16 bits saturate.
inline constexpr float channel_sigma = 32;
inline constexpr float group_sigma = 16;
inline constexpr float part_sigma = 4;

/// A view of rows of 16-bit samples, time contiguous, each a ring. Sample 0 is wherever the view was taken.
struct Rows {
    std::int16_t* data = nullptr;
    std::int64_t stride = 0;  ///< from row to row; a multiple of vector_samples
    int capacity = 0;         ///< samples in a ring; a multiple of vector_samples
    int origin = 0;           ///< the place of sample 0

    /// Where in a row sample `i` is kept, for -capacity <= i <= capacity.
    [[nodiscard]] HD_BOTH int place(int i) const {
        const int at = origin + i;
        if (at < 0) return at + capacity;
        return at >= capacity ? at - capacity : at;
    }
    [[nodiscard]] HD_BOTH std::int16_t* row(int r) const { return data + r * stride; }
    [[nodiscard]] HD_BOTH int at(int r, int i) const { return row(r)[place(i)]; }
    [[nodiscard]] HD_BOTH Rows from(int i) const { return {data, stride, capacity, place(i)}; }
};

/// Sums over each `per` of `rows` rows, times a gain below 1; none if `rows` is 0.
struct RowSums {
    Rows out;
    int rows = 0, per = 1;
    std::int16_t gain = 0;
};

/// Samples [first, end) of rows [first_row, end_row).
struct Rectangle {
    int first_row, end_row, first, end;
};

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
constexpr T divide_up(T value, T step) {
    return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
    return divide_up(value, step) * step;
}

HD_BOTH int saturate(int value) { return bounded(value, -32768, 32767); }

/// A gain below 1 in 15-bit fixed point. It is made odd, so that no product is an exact tie, which would round upwards
/// and give the noise a mean.
constexpr std::int16_t fixed_gain(double gain) { return static_cast<std::int16_t>(static_cast<int>(gain * 32768) | 1); }

/// Keeps the noise the same when two samples are added.
inline constexpr std::int16_t pair_gain = fixed_gain(0.70710678);

HD_BOTH int apply_gain(int sum, int gain) { return (saturate(sum) * gain + 16384) >> 15; }

/// A level to take off many rows:
///     row[r][i] -= (level[i] * share[i / chunk][r] / 255 + dither(r)) >> level_bits
/// Neighbouring rows round differently, so their sum loses the level to a small fraction of a count.
struct CommonLevel {
    static constexpr int level_bits = 6;
    const std::int16_t* level;  ///< [samples], in counts / 2^level_bits
    const std::uint8_t* share;  ///< [chunks][rows]; 0 for a masked row, 255 for a whole one
    int chunk;

    static constexpr int gain(int share) { return share * 32767 / 255; }
    /// The row number's lowest bits in reverse.
    static constexpr int dither(int row) {
        return (row & 1) << 5 | (row & 2) << 3 | (row & 4) << 1 | (row & 8) >> 1 | (row & 16) >> 3 | (row & 32) >> 5;
    }
};

/// One dedispersed picture to cut from a ring of rows:
///     out[r][i] = sum over the r-th `per` rows c from first_row of rows[c][first + i + round(slope * delay[c])]
/// Samples outside [0, valid) count as zero.
struct Cut {
    Rows rows;
    double slope = 0;  ///< samples for each unit of delay
    int first_row = 0, end_row = 0, per = 1;
    int first = 0, bins = 0, valid = 0;
    std::int64_t out = 0;  ///< where its values begin

    [[nodiscard]] constexpr int out_rows() const { return divide_up(end_row - first_row, per); }
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): the product is never negative, and lround is a call
    [[nodiscard]] HD_BOTH int start(double delay) const { return first + static_cast<int>(slope * delay + 0.5); }
};

}  // namespace hd::kernels
