#pragma once

#include <span>

#include "pipeline/search/measure/cutter.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Cuts the picture of an event's sweep as it was recorded, from a level that is coarse enough to hold it in few bins.
/// Only the channels' own noise has been scaled there, so it needs nothing of the cleaning, which comes later to it.
class SweepCutter {
public:
    explicit SweepCutter(const Plan& plan) : plan_(plan) {}

    /// Sets Cutout::recorded for the events that have no fault of their own. `delay` is on the device, [row].
    void cut(std::span<Measurement> measurements, kernels::Backend& backend, const Pyramid& pyramid,
             const Stretch& stretch, const double* delay);

private:
    [[nodiscard]] Frame frame_for(const Candidate& event, const Hit& hit, const Stretch& stretch) const;

    const Plan& plan_;
    Cutter cutter_;
};

}  // namespace hd
