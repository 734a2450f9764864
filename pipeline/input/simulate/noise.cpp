// Word n of a seed's series is a hash of n (the SplitMix64 generator), and gives four values: each 16 bits choose one
// of 65536 equally likely slices of the normal distribution. The two outer slices, beyond 4.2 sigma, draw a further
// word and invert the distribution exactly, so the tails go on to 9 sigma.

#include "pipeline/input/simulate/noise.hpp"

#include <boost/math/special_functions/erf.hpp>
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

double between_0_and_1(std::uint64_t word) { return (static_cast<double>(word >> 12) + 0.5) * 0x1p-52; }

std::vector<float> slice_medians() {
    std::vector<float> medians(slices);
    for (int i = 0; i < slices; ++i) medians[i] = normal_quantile((i + 0.5) / slices);
    return medians;
}

[[gnu::cold]] float tail(std::uint64_t word, int lane, bool upper) {
    const double uniform = between_0_and_1(mix(word + (lane + 1) * golden_step));
    const float value = normal_quantile(uniform / slices);
    return upper ? -value : value;
}

}  // namespace

std::uint64_t random_word(std::uint64_t seed, std::int64_t index) {
    return mix(mix(seed + golden_step) + static_cast<std::uint64_t>(index) * golden_step);
}

double uniform_noise(std::uint64_t seed, std::int64_t index) { return between_0_and_1(random_word(seed, index)); }

float normal_quantile(double chance) {
    if (chance <= 0 || chance >= 1) return chance <= 0 ? -HUGE_VALF : HUGE_VALF;
    const auto in_double = boost::math::policies::make_policy(boost::math::policies::promote_double<false>());
    return static_cast<float>(-std::numbers::sqrt2 * boost::math::erfc_inv(2 * chance, in_double));
}

void gaussian_noise(std::uint64_t seed, std::int64_t first, std::span<float> out) {
    static const std::vector<float> table = slice_medians();
    const float* const medians = table.data();
    for (std::int64_t i = 0; i < std::ssize(out); i += 4) {
        const std::uint64_t word = random_word(seed, first / 4 + i / 4);
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; ++lane) {
            const auto slice = static_cast<std::uint16_t>(word >> (16 * lane));
            const bool outer = slice == 0 || slice == slices - 1;
            out[i + lane] = outer ? tail(word, lane, slice != 0) : medians[slice];
        }
    }
}

}  // namespace hd
