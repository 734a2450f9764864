#pragma once

#include <cstdint>
#include <span>

namespace hd {

/// Fills `out` with values `first`, `first` + 1, ... of the seed's endless series of independent standard normals.
/// `first` and the size of `out` are multiples of 4.
void gaussian_noise(std::uint64_t seed, std::int64_t first, std::span<float> out);

}  // namespace hd
