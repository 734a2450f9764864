#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/results/astrometry/sky.hpp"

namespace hd {

/// Where an observation looked.
struct Place {
    std::optional<Direction> pointing;
    std::size_t target = 0;  ///< without a pointing: equal for observations of one source
};

/// An accepted candidate.
struct Detection {
    std::size_t place = 0;
    double time_s = 0;  ///< on one clock for all places
    double dm = 0;
    double dm_error = 0;  ///< 0 if it is not known
    double dm_drift = 0;  ///< by how much drift may have raised its DM
    double snr = 0;
    std::size_t name = 0;  ///< from 1, equal for bursts with one name in the catalogue; else 0
};

/// For each burst, the number of its repeating source (docs/sources.md), or 0. They count from 1 as they first appear.
std::vector<std::int64_t> find_repeaters(std::span<const Place> places, std::span<const Detection> bursts,
                                         double radius_deg);

}  // namespace hd
