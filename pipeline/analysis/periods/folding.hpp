#pragma once

// How much likelier some arrival times are with a period than without.
//
// Each pulse's phase is foretold from the phases of those before it, and the ratio is the product of the foretold
// densities over the flat one. Without a period its mean is 1, and so is that of its mean over any periods chosen
// beforehand. A mean of R is therefore reached less than once in R times, however many periods were tried.

#include <optional>
#include <span>
#include <vector>

namespace hd::periods {

struct Pulse {
    double time_s = 0;
    /// The time over which it could as well have come: since the last pulse, or the usual wait for a session's first.
    double free_s = 0;
    int clock = 0;  ///< times on different clocks cannot be compared
};

/// The pulses that say something of a period, in stretches that each have their own phase.
class Folding {
public:
    /// Takes those of `pulses`, which are in order, that were free for half of `period_s`: a cluster shorter than that
    /// has one phase at any period. No stretch is longer than `coherent_s`.
    Folding(std::span<const Pulse> pulses, double period_s, double coherent_s);

    struct Stretch {
        std::size_t first = 0, end = 0;
    };

    /// Of the likelihood ratio, for phases that cluster to within one of `bins`.
    [[nodiscard]] double log_ratio(double freq_hz, int bins) const;

    struct Timing {
        double freq_hz = 0, error_hz = 0;
    };
    /// The least-squares frequency, where each run of phases without a gap of two bins is a peak of the profile with
    /// its own phase. Nothing if the peaks are too broad to be told apart.
    [[nodiscard]] std::optional<Timing> timing(double freq_hz, int bins) const;

    /// Each from the first of its stretch. A zero that depended on later pulses would foretell their phases.
    std::vector<double> times_s;
    std::vector<Stretch> stretches;
    double longest_s = 0;
    /// To be taken off log_ratio(). Waiting times with no period may still favour some lengths: by up to twice at one
    /// period, and by 1 + 1/n^2 at n.
    double log_allowance = 0;

private:
    mutable std::vector<float> counts_;
    mutable std::vector<int> touched_;
};

}  // namespace hd::periods
