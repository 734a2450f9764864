#pragma once

#include <vector>

#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/gauge.hpp"
#include "pipeline/search/sift/sifter.hpp"

namespace hd {

/// Turns a stream's narrow hits into alerts as soon as their sweeps have ended.
///
/// It cannot wait to see whether an event is the shadow of a brighter one of higher DM, whose sweep is still on its
/// way. But the upper sub-bands have found that one already, so it is measured as far as it has come, as a witness.
class Alerter {
public:
    /// s after the end of its sweep that a measurement may read.
    static constexpr double ahead_s = 0.25;
    /// s by which the end of a sweep that is still to be measured may trail Progress::narrow_until.
    static constexpr double wait_s = 0.1;

    Alerter(const Plan& plan, const Stretch& stretch, Gauge gauge, Sink& sink);

    void take(const Progress& progress);

private:
    /// The best hits of the groups that are due, and of those that are not.
    struct Choice {
        std::vector<Group> due, early;
    };

    Choice choose(double until);
    void measure(std::span<const Group> groups, double now, std::vector<Event>& events);

    const Plan& plan_;
    double start_s_;
    Gauge gauge_;
    Sink& sink_;
    Sifter sifter_;
    std::vector<Hit> hits_;  ///< those that are not due yet, and those that a later one may be a member of
    double chosen_until_ = -HUGE_VAL;
};

}  // namespace hd
