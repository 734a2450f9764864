#pragma once

#include "hd/search.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// The plan's levels, work and loss. The loss is that of the best full-band trial against the ideal matched filter,
/// over Gaussian pulses from one sample to width_max wide, at any DM in the range and any phase, without noise.
Forecast describe_plan(const Plan& plan);

}  // namespace hd
