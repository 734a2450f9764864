#pragma once

namespace hd::kernels::cpu {

/// Rows that respond() takes at a time.
inline constexpr int response_rows = 16;

/// Correlates each row of a picture with its own pulse shape: a bell, smeared by a box, then given an exponential tail.
/// The shape has unit area. Times are in bins, and bin i is taken at i + 1/2. Arrays are [response_rows].
struct Response {
    const float* values;   ///< [bin][stride]
    const float* weights;  ///< [bin][stride]: each value's variance, to which its signal is proportional too
    int stride;
    int first_bin, end_bin;
    const float* centre;
    const float* sigma;  ///< of the bell
    const float* box;    ///< the box's length; at least 1
    const float* decay;  ///< the tail's ratio from one bin to the next; 0 for none
    float* signal;       ///< the sum of shape * value
    float* variance;     ///< the sum of shape^2 * weight
};

void respond(const Response& rows);

}  // namespace hd::kernels::cpu
