#pragma once

#include <span>
#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Chooses the groups to measure, so that no storm can make the work unbounded.
///
/// Groups are sorted into cells: a short time, an octave of width and an octave of DM. Each cell has its own quota, so
/// no range of DM or width is ever crowded out by another.
class Triage {
public:
    /// The length of a cell.
    static constexpr double window_s = 1.0 / 16;

    explicit Triage(const Plan& plan) : plan_(plan) {}

    void add(std::span<const Group> groups) { waiting_.insert(waiting_.end(), groups.begin(), groups.end()); }

    /// Takes, for each scale, the promise that no group is still to come whose sweep ends before it. Returns the groups
    /// to measure, and appends to `crowded` those left out that were above the threshold.
    std::vector<Group> close(std::span<const double> complete_until, std::vector<Group>& crowded);

    /// Whether the cell of such a hit has had its turn.
    [[nodiscard]] bool has_closed(const Hit& hit) const;

private:
    [[nodiscard]] double window_of(const Hit& hit) const;

    const Plan& plan_;
    std::vector<double> closed_;  ///< [scale]: the last promise
    std::vector<Group> waiting_;
};

}  // namespace hd
