#pragma once

#include <cstdint>
#include <vector>

#include "hd/device.hpp"
#include "hd/points.hpp"

namespace hd {

enum class KmeansStart : std::uint8_t {
    plus_plus,  ///< greedy k-means++: each centre is the best of eight draws
    random,     ///< k different rows
};

struct KmeansOptions {
    std::uint64_t seed = 0;
    KmeansStart start = KmeansStart::plus_plus;
    std::vector<float> centres{};  ///< [k][dimensions]; if given, the start
    double tolerance = 1e-4;       ///< stop when no more than this share of the points changed cluster
    int max_rounds = 500;
};

struct KmeansResult {
    std::vector<std::int32_t> labels;  ///< [point] the nearest centroid; of equals, the first
    std::vector<float> centroids;      ///< [k][dimensions]
    std::vector<std::int32_t> counts;  ///< [k]
    double inertia = 0;                ///< the sum of squared distances to the nearest centroids
    int rounds = 0;
    bool converged = false;
};

/// Lloyd's iteration. A cluster that empties takes the point that is farthest from its centre; it stays empty only if
/// fewer than k points differ or the rounds run out. No points give an empty result.
/// Throws ConfigError for arguments that cannot work, such as k above the number of points, InputError for a bad
/// value, and DeviceError if the GPU fails.
KmeansResult kmeans(Points points, int k, const KmeansOptions& options, Device device);

}  // namespace hd
