#pragma once

#include <algorithm>
#include <span>

#include "kernels/cpu/series.hpp"

namespace hd {

using kernels::cpu::median;

/// 0 up to `low`, 1 from `high`, and a straight line between.
inline float ramp_between(float value, float low, float high) {
    return std::clamp((value - low) / (high - low), 0.0F, 1.0F);
}

template <class T>
constexpr T square(T value) {
    return value * value;
}

/// Neighbouring values, and the S/N of their sum.
struct Interval {
    int first = 0, end = 0;
    float snr = 0;

    [[nodiscard]] int size() const { return end - first; }
    [[nodiscard]] bool holds(int i) const { return i >= first && i < end; }
};

/// The interval of `least` to `most` values with the highest S/N. With no `variances`, each value's is 1.
Interval best_interval(std::span<const float> values, std::span<const float> variances, int least, int most);

}  // namespace hd
