#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/error.hpp"
#include "hd/group.hpp"

namespace hd {

/// Returns work(device). A few hits are not worth a GPU's launches, and live beams may have left it no memory.
template <class Work>
auto where_best(std::size_t hits, Device wanted, Work work) {
    try {
        return work(hits < 2000 ? Device::cpu() : wanted);
    } catch (const MemoryError&) {
        return work(Device::cpu());
    }
}

/// Divides connected hits into groups by DBSCAN or k-means. Returns for each hit the index of its group's first.
std::vector<std::int32_t> divide_stretch(std::span<const Hit> hits, GroupMethod method, const Tolerances& tolerances,
                                         Device device);

}  // namespace hd
