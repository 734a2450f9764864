#pragma once

#include <vector>

#include "pipeline/analysis/periods/folding.hpp"

namespace hd::periods {

/// Frequencies tried within the width of one peak, which is one over the longest stretch.
inline constexpr double oversampling = 8;

/// The frequencies of the `count` highest peaks of Rayleigh's power, summed over the stretches.
std::vector<double> rayleigh_peaks(const Folding& folding, double low_hz, double high_hz, std::size_t count);

}  // namespace hd::periods
