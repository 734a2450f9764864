#pragma once

#include <vector>

#include "pipeline/analysis/completeness/population.hpp"

namespace hd::inject {

/// The candidates of one search, accepted and rejected, in which to look for pulses.
class PulseMatcher {
public:
    /// `candidates` are in time order.
    PulseMatcher(const SearchedData& searched, std::vector<Candidate> candidates);

    /// Sets a pulse's fate and candidate, from this search with it and one without any pulses.
    void judge(Injection& injection, const PulseMatcher& without) const;

private:
    /// The brightest accepted, or rejected, candidate on the pulse's sweep, to within `slack` times the usual limits.
    [[nodiscard]] const Candidate* best(const Pulse& pulse, bool accepted, double slack) const;
    [[nodiscard]] bool follows(const Candidate& candidate, const Pulse& pulse, double width_s) const;

    SearchedData searched_;
    std::vector<Candidate> candidates_;
    double longest_sweep_s_ = 0;
};

}  // namespace hd::inject
