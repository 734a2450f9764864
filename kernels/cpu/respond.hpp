#pragma once

#include <array>
#include <span>

#include "kernels/cpu/pictures.hpp"

namespace hd::kernels::cpu {

/// Rows that respond() takes at a time, and the most bins that they may have.
inline constexpr int response_rows = 16;
inline constexpr int most_response_bins = 16 * tile_samples;

/// So many rows of a picture, side by side. The picture's last row stands in for any that are missing.
struct alignas(64) ResponseRows {
    using Values = std::array<float, response_rows>;

    Values delay, smear, scatter;  ///< what a Pulse's slope, smear and tail are multiplied by
    Values rounding;               ///< bins by which a row is late
    /// respond() copies the bins [first_bin, end_bin) here from the picture, as it comes to need them.
    std::array<Values, most_response_bins> values, weights;
    int first_bin, end_bin;
};

/// A bell, smeared by a box, then given an exponential tail. It has unit area. Times are in bins, and bin i is taken at
/// i + 1/2.
struct Pulse {
    float centre, slope;
    float sigma;                    ///< of the bell
    float smear;                    ///< the box's length, to which one bin is added in quadrature
    float tail;                     ///< its mean length
    std::span<const float> late{};  ///< [row]: if given, it is added to the centre
};

/// Correlates each row of a picture with the pulse's shape in it: `signal` is the sum of shape * value, and `variance`
/// that of shape^2 * weight. With `wanted`, rows in which that is 0 may be left as they were. All three are [row].
void respond(const Cells& picture, std::span<ResponseRows> rows, const Pulse& pulse, const float* wanted, float* signal,
             float* variance);

/// The mean of the amounts by which Cut::start() rounds down the sweep at these delays.
float mean_rounding(double slope, std::span<const double> delays);

}  // namespace hd::kernels::cpu
