#pragma once

#include <vector>

#include "hd/settings.hpp"
#include "pipeline/live/bench/loop.hpp"

namespace hd::bench {

/// How a machine fared with some beams in real time.
struct BeamTrial {
    std::vector<double> latencies;  ///< s from the end of a sweep to its alert, of the narrow pulses; ascending
    double most_behind = 0;         ///< s by which any pass came late for its data in the second half

    [[nodiscard]] double latency(double share) const;
    /// Whether it kept up, and 99 % of the alerts left within a second.
    [[nodiscard]] bool holds() const;
};

/// Feeds `beams` searches from `loop` for `seconds`, all in step and each from another place in it.
/// Throws DeviceError if they do not fit.
BeamTrial run_trial(const Loop& loop, const Settings& settings, int beams, double seconds);

}  // namespace hd::bench
