#pragma once

#include <vector>

#include "pipeline/analysis/completeness/population.hpp"

namespace hd::inject {

/// The candidates of one search, accepted and rejected, in which to look for pulses.
class Findings {
public:
    /// `candidates` are in time order.
    Findings(const Field& field, std::vector<Candidate> candidates);

    /// Sets a pulse's fate and candidate, from this search with it and one without any pulses.
    void judge(Injection& injection, const Findings& without) const;

private:
    /// The brightest accepted, or rejected, candidate on the pulse's sweep, to within `slack` times the usual limits.
    [[nodiscard]] const Candidate* best(const Pulse& pulse, bool accepted, double slack) const;
    [[nodiscard]] bool follows(const Candidate& candidate, const Pulse& pulse, double width_s) const;

    Field field_;
    std::vector<Candidate> candidates_;
    double longest_sweep_s_ = 0;
};

}  // namespace hd::inject
