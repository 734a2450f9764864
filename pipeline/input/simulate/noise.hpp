#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>

namespace hd {

/// Fills `out` with values `first`, `first` + 1, ... of the seed's endless series of independent standard normals.
/// `first` and the size of `out` are multiples of 4.
void gaussian_noise(std::uint64_t seed, std::int64_t first, std::span<float> out);

/// Word `index` of the seed's endless series of independent random words. A word may seed a series of its own.
std::uint64_t random_word(std::uint64_t seed, std::int64_t index);

/// That word as a number between 0 and 1, which is never either.
double uniform_noise(std::uint64_t seed, std::int64_t index);

/// The chance that a standard normal stays below `z`.
inline double normal_below(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

/// The value that it stays below with this chance; infinite for 0 and 1.
float normal_quantile(double chance);

}  // namespace hd
