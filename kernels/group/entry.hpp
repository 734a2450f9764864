#pragma once

// The algorithms of this folder as compiled for each device. Their arguments have been checked, apart from the values
// of the data, and they are given at least one hit or point.

#include <cstdint>
#include <span>
#include <vector>

#include "hd/label.hpp"

namespace hd::cpu {

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling);

}  // namespace hd::cpu

namespace hd::gpu {

/// Whether `address` is in the memory of GPU `index`. Throws ConfigError if it is in that of another.
bool holds(int index, const void* address);

std::vector<std::int32_t> label(int index, std::span<const Hit> hits, const Tolerances& tolerances,
                                Labelling labelling);

}  // namespace hd::gpu
