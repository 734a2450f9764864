#pragma once

#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "pipeline/search/sift/event.hpp"

namespace hd {

/// An event with the values of a group's best hit.
Event unmeasured(const Plan& plan, const Group& group, std::string reason);

/// Chooses the groups to measure, so that no storm can make the work unbounded.
///
/// Groups are sorted into cells: a short time, an octave of width and an octave of DM. Each cell has its own quota, so
/// no range of DM or width is ever crowded out by another.
class Triage {
public:
    /// The length of a cell. A short one spares a live beam memory.
    static double window_s(const Plan& plan) { return plan.settings.one_pass ? 0.125 : 0.5; }

    explicit Triage(const Plan& plan) : plan_(plan) {}

    void add(std::span<const Group> groups) { waiting_.insert(waiting_.end(), groups.begin(), groups.end()); }

    /// Takes the promise that no group is still to come whose sweep ends before `complete_until`. Returns the groups to
    /// measure, and appends to `crowded` those left out that were above the threshold.
    std::vector<Group> close(double complete_until, std::vector<Event>& crowded);

private:
    const Plan& plan_;
    std::vector<Group> waiting_;
};

}  // namespace hd
