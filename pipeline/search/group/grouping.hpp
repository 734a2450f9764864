#pragma once

#include <optional>
#include <span>
#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Groups a search's hits as its settings ask, each scale by itself. A group that is only a finer hit's wider echo is
/// left out.
class Grouping {
public:
    /// `plan` must outlive it.
    Grouping(const Plan& plan, Device device);

    void add(std::span<const Hit> hits);

    /// As Grouper::close. A scale's promise is never later than those of the finer ones. Scales may be
    /// closed side by side.
    void close(int number, double complete_until, std::vector<Group>& groups);

    /// No group of this scale that is still to come has a sweep that ends before this.
    [[nodiscard]] double complete_until(int number) const;
    /// s. The most by which that trails the scale's promise.
    [[nodiscard]] double lag(int scale) const { return scales_[scale].grouper.lag(); }

private:
    struct Scale {
        Grouper grouper;
        /// Where two pulses' sweeps cross, a sub-band cannot tell them apart. The methods that take whole connected
        /// stretches would make one group of the two, so for them the sub-bands' hits are grouped by themselves.
        std::optional<Grouper> sub_bands{};
        std::vector<Hit> finer{};  ///< those hits of the scale before that a group still to come may coincide with
    };

    const Plan& plan_;
    std::vector<Scale> scales_;
};

}  // namespace hd
