#pragma once

// From a model's parameters to the values that are reported, with their errors.

#include "hd/fit.hpp"
#include "pipeline/analysis/bursts/choose.hpp"

namespace hd::bursts {

/// Describes the burst that some of a model's components make, in time order. `unit_jy` is the flux of one unit of the
/// grid, or NaN. The observation and the id are left to the caller.
FittedBurst describe(const ChosenModel& chosen, std::span<const std::size_t> components, double unit_jy);

}  // namespace hd::bursts
