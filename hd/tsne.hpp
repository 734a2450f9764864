#pragma once

#include <cstdint>
#include <vector>

#include "hd/device.hpp"
#include "hd/points.hpp"

namespace hd {

struct TsneOptions {
    std::uint64_t seed = 0;
    double perplexity = 30;  ///< lowered to a third of the number of other points if there are too few
    int rounds = 750;        ///< the first third of them, up to 250, are exaggerated
    double exaggeration = 12;
    double theta = 0.5;  ///< a cell counts as one point if its diagonal is within theta of its distance; 0 is exact
};

struct TsneResult {
    std::vector<float> map;  ///< [point][2]
    double divergence = 0;   ///< Kullback-Leibler, of the map's affinities from the points'
};

/// Embeds the points in a plane by Barnes-Hut t-SNE, starting from their first two principal components.
/// One seed gives one map on one kind of processor, for any number of threads.
/// Throws ConfigError for arguments that cannot work, InputError for a bad value, and DeviceError if the GPU fails.
TsneResult tsne(Points points, const TsneOptions& options, Device device);

}  // namespace hd
