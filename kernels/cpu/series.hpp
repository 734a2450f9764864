// Vector loops over short series of floats. Sums are added in the same order on every instruction set.
#pragma once

#include <span>

namespace hd::kernels::cpu {

/// The median of none is 0.
float median(std::span<const float> values);

/// Neighbouring values, and the square of their sum over its variance, with the sign of the sum.
struct Run {
    int first = 0, size = 0;
    float merit = 0;
};

/// The run of `least` to `most` values with the highest merit. `sums` and `noises` hold the totals of the values and of
/// their variances before each value, and after the last. No run's variance counts as less than `floor`.
Run best_run(std::span<const float> sums, const float* noises, float floor, int least, int most);

/// The sums of shape * value, and of shape^2 * weight.
struct Match {
    float signal = 0, variance = 0;
};
Match match(std::span<const float> shape, const float* values, const float* weights);

/// out[i] is a Gaussian with a peak of 1, taken at i + 1/2.
void fill_bell(float centre, float sigma, std::span<float> out);

/// out[i] is the sum of the `width` values from values[i], for as long as there are so many. It may work in place.
void sum_boxes(std::span<const float> values, int width, float* out);
/// The highest absolute value of those sums.
float loudest_box(std::span<const float> values, int width);

}  // namespace hd::kernels::cpu
