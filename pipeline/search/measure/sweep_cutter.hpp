#pragma once

#include <span>

#include "pipeline/search/measure/cutter.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Sets Cutout::recorded, the picture of a sweep as it was recorded, for the events that have no fault of their own.
///
/// It is cut from a level that is coarse enough to hold it in few bins. Only the channels' own noise has been scaled
/// there, so it needs nothing of the cleaning, which comes later to it.
void cut_sweeps(const Plan& plan, std::span<Measurement> measurements, Cutter& cutter, const Cutter::Data& data);

}  // namespace hd
