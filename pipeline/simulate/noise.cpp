// Word n of a seed's series is a hash of n (the SplitMix64 generator), and gives four values: each 16 bits choose one
// of 65536 equally likely slices of the normal distribution. The two outer slices, beyond 4.2 sigma, draw a further
// word and invert the distribution exactly, so the tails go on to 9 sigma.

#include "pipeline/simulate/noise.hpp"

#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <vector>

namespace hd {
namespace {

constexpr int slices = 1 << 16;
constexpr std::uint64_t golden_step = 0x9e3779b97f4a7c15;

constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

/// The value that a standard normal stays below with this probability.
float quantile(double probability) {
    const auto in_double = boost::math::policies::make_policy(boost::math::policies::promote_double<false>());
    return static_cast<float>(-std::numbers::sqrt2 * boost::math::erfc_inv(2 * probability, in_double));
}

std::vector<float> slice_medians() {
    std::vector<float> medians(slices);
    for (int i = 0; i < slices; ++i) medians[i] = quantile((i + 0.5) / slices);
    return medians;
}

[[gnu::cold]] float tail(std::uint64_t word, int lane, bool upper) {
    const double uniform = std::ldexp(static_cast<double>(mix(word + (lane + 1) * golden_step) >> 12) + 0.5, -52);
    const float value = quantile(uniform / slices);
    return upper ? -value : value;
}

}  // namespace

void gaussian_noise(std::uint64_t seed, std::int64_t first, std::span<float> out) {
    static const std::vector<float> table = slice_medians();
    const float* const medians = table.data();
    std::uint64_t counter = mix(seed + golden_step) + static_cast<std::uint64_t>(first / 4) * golden_step;
    for (std::size_t i = 0; i < out.size(); i += 4, counter += golden_step) {
        const std::uint64_t word = mix(counter);
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; ++lane) {
            const auto slice = static_cast<std::uint16_t>(word >> (16 * lane));
            const bool outer = slice == 0 || slice == slices - 1;
            out[i + lane] = outer ? tail(word, lane, slice != 0) : medians[slice];
        }
    }
}

}  // namespace hd
