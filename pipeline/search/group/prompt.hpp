#pragma once

#include <functional>
#include <span>
#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// s. A shorter sweep is soon over, and is not announced from the upper band.
inline constexpr double long_sweep_s = 5;

/// The S/N that the part of a sweep that has come must have to be announced.
double early_snr(const Plan& plan);

/// Whether it is a bright hit of a long sweep, in an upper sub-band.
bool is_early_hit(const Plan& plan, const Hit& hit);

/// Groups some of a stream's hits ahead of their turn, without waiting until no other can join them.
class PromptGroups {
public:
    /// `plan` must outlive it. A group is wanted at the time that `due` gives for its best hit.
    PromptGroups(const Plan& plan, std::function<double(const Hit&)> due) : plan_(plan), due_(std::move(due)) {}

    void add(const Hit& hit) { hits_.push_back(hit); }

    /// Returns the groups that have become due before `until`, which is [scale], the brightest first. The `previews`
    /// are further hits that count only this once.
    std::vector<Group> close(std::span<const double> until, std::span<const Hit> previews = {});

private:
    const Plan& plan_;
    std::function<double(const Hit&)> due_;
    std::vector<Hit> hits_;       ///< recent ones
    std::vector<double> closed_;  ///< the last `until`
};

}  // namespace hd
