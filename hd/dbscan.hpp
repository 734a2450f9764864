#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/device.hpp"
#include "hd/points.hpp"

namespace hd {

struct DbscanResult {
    static constexpr std::int32_t noise = -1;
    static constexpr std::int32_t padding = -2;

    /// [point]. Each set's clusters are numbered from 0 in the order of their first cores. A point that is not a core
    /// joins the first cluster that has a core within eps of it.
    std::vector<std::int32_t> labels;
    std::vector<std::uint8_t> is_core;  ///< [point]
    std::vector<float> centroids;       ///< [cluster][dimensions]
    std::vector<std::int32_t> counts;   ///< [cluster]
    /// [sets + 1]. Label l of set s is cluster first_cluster[s] + l.
    std::vector<std::int32_t> first_cluster;
};

/// Clusters by density. A point with at least `min_points` points within `eps`, itself included, is a core; cores
/// within `eps` of each other share a cluster. The result is the same on every device.
/// Throws ConfigError for arguments that cannot work, InputError for a bad value, and DeviceError if the GPU fails.
DbscanResult dbscan(Points points, double eps, int min_points, Device device);

/// Clusters a batch of sets, each on its own. `points` is [sets][rows][dimensions]. Set s has lengths[s] points, and
/// the rest of its rows are padding, which may hold anything. `lengths` is in host memory.
DbscanResult dbscan(Points points, std::span<const std::int32_t> lengths, double eps, int min_points, Device device);

}  // namespace hd
