// Vector loops over short series of floats. Sums are added in the same order on every instruction set.
#pragma once

#include <cstdint>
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

void add_to(std::span<float> sums, const float* more);
float sum_products(std::span<const float> a, const float* b);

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

/// The least and the greatest of 0 and the values that are numbers.
struct Extremes {
    float least = 0, greatest = 0;
};
Extremes find_extremes(std::span<const float> values);

/// A value becomes the whole number from `lowest` to 255 that is nearest to lowest + (value - zero) * factor. NaN
/// becomes `blank`.
struct ByteScale {
    float zero, factor;
    std::uint8_t lowest, blank;
};
void round_to_bytes(std::span<const float> values, const ByteScale& scale, std::uint8_t* out);

}  // namespace hd::kernels::cpu
