#pragma once

#include <vector>

namespace hd::bursts {

/// A pulse of unit area in one row: a Gaussian, convolved with a box and with a one-sided exponential.
struct Shape {
    double centre_s = 0;  ///< of the Gaussian
    double sigma_s = 0;   ///< above 0
    double box_s = 0;
    double tail_s = 0;  ///< the 1/e time, or 0
};

/// A shape's means over those bins [first, end) in which it is not negligible, and their derivatives.
struct Profile {
    int first = 0, end = 0;
    std::vector<double> value, by_centre, by_variance, by_log_tail;  ///< [bin - first]

    /// Bin i of `bins` spans [i, i + 1) * bin_s.
    void compute(const Shape& shape, double bin_s, int bins);
};

}  // namespace hd::bursts
