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
    std::vector<Candidate> members;     ///< the brightest first
    std::vector<Candidate> neighbours;  ///< others, whose sweeps may cross theirs
};

/// The frequency at which a candidate's time depends least on its DM.
double middle_mhz(const Candidate& candidate, const Header& header);

/// A candidate's time at that frequency, followed to the highest channel along `dm` instead of its own.
double time_along(const Candidate& candidate, double dm, const Header& header);

/// At least a sample.
double width_of(const Candidate& candidate, const Header& header);

/// Sorts candidates into clusters of those that are close in time and agree in DM, in time order.
std::vector<Cluster> find_clusters(std::vector<Candidate> candidates, const Header& header);

}  // namespace hd::bursts
