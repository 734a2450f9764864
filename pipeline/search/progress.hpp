#pragma once

#include <cstdint>
#include <vector>

#include "hd/hit.hpp"
#include "pipeline/search/clean/masks.hpp"

namespace hd {

/// A block on its way through the engine.
struct Progress {
    std::int64_t first = 0;  ///< it holds the level-0 samples from here to masks.end
    std::int64_t end = 0;    ///< of the data and their padding, as far as it is known
    Masks masks{};
    std::vector<Hit> hits{};
    /// s. Every hit that leaves its own band before this has been listed; infinite once all have.
    double complete_until = 0;
    /// The same for the hits that are narrow enough for alerts.
    double narrow_until = 0;
};

}  // namespace hd
