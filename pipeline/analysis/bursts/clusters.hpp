#pragma once

// Candidates that must be fitted together.

#include <optional>
#include <span>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd::bursts {

/// Components that follow each other within this many widths are one burst.
inline constexpr double burst_widths = 5;

struct Cluster {
    std::vector<Candidate> members;  ///< the brightest first
};

/// The frequency at which a candidate's time depends least on its DM.
double middle_mhz(const Candidate& candidate, const Header& header);

/// A candidate's time at that frequency, followed to the highest channel along `dm` instead of its own.
double time_along(const Candidate& candidate, double dm, const Header& header);

/// At least a sample.
double width_of(const Candidate& candidate, const Header& header);

/// An observation's candidates, which can be looked up by time.
class Timeline {
public:
    Timeline(std::vector<Candidate> candidates, const Header& header);

    /// In time order: at least those whose sweeps cross the times from `first_s` to `end_s` along `dm`.
    [[nodiscard]] std::span<const Candidate> crossing(double first_s, double end_s, double dm) const;
    [[nodiscard]] std::span<const Candidate> all() const { return candidates_; }

private:
    std::vector<Candidate> candidates_;
    double sweep_;  ///< s for each unit of DM
    double least_dm_ = HUGE_VAL, most_dm_ = -HUGE_VAL;
};

/// Sorts candidates into clusters of those that are close in time and agree in DM, in time order.
std::vector<Cluster> find_clusters(const Timeline& timeline, const Header& header);

}  // namespace hd::bursts
