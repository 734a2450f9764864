#pragma once

#include <span>
#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Groups the bright hits of long sweeps in the upper sub-bands, without waiting for the rest of each sweep.
class UpperBandGroups {
public:
    /// s. A shorter sweep is soon over.
    static constexpr double long_sweep_s = 5;

    /// The S/N that the part of a sweep that has come must have.
    static double bright_snr(const Plan& plan);

    /// `plan` must outlive it.
    explicit UpperBandGroups(const Plan& plan) : plan_(plan) {}

    void add(std::span<const Hit> hits);

    /// Takes, for each scale, the promise that the hits which leave their own bands before `complete_until` have all
    /// been added, and can be measured. Returns the groups that are new, the brightest first.
    std::vector<Group> close(std::span<const double> complete_until);

private:
    const Plan& plan_;
    std::vector<Hit> hits_;       ///< recent ones
    std::vector<double> closed_;  ///< [scale]: the last promise
};

}  // namespace hd
