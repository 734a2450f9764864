#pragma once

#include <cmath>
#include <functional>
#include <span>

#include "pipeline/analysis/periods/folding.hpp"

namespace hd::periods {

struct Limits {
    double min_period_s = 0, max_period_s = 0;
    double resolution_s = 0;  ///< the times are rounded to this
};

struct Found {
    double period_s = NAN, error_s = NAN;
    double chance = 1;
};

/// The likeliest period of pulses that are in order of clock and time. `step` is called now and then, by any thread.
Found search_period(std::span<const Pulse> pulses, const Limits& limits, const std::function<void()>& step);

}  // namespace hd::periods
