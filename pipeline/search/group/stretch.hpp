#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/group.hpp"

namespace hd {

/// A few hits are not worth a GPU's launches.
inline Device device_for(std::size_t hits, Device wanted) { return hits < 2000 ? Device::cpu() : wanted; }

/// Divides connected hits into groups by DBSCAN or k-means. Returns for each hit the index of its group's first.
std::vector<std::int32_t> divide_stretch(std::span<const Hit> hits, GroupMethod method, const Tolerances& tolerances,
                                         Device device);

}  // namespace hd
