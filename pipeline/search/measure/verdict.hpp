// The reasons for which an event is rejected by its own evidence, and the constants of sifting.
#pragma once

#include <string_view>

#include "hd/records.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// s before an event in which interference and repeating sources bear on it: long enough to count a rate.
inline constexpr double context_s = 50;
/// With more than this share of its squared S/N in a thirty-second of the band, an event is narrow. A burst that is
/// wider than a twenty-fifth has less.
inline constexpr float narrow_share = 0.75F;
/// With more than this share of its S/N missing at its median moment, an event is broken. Scintillation takes a third.
inline constexpr float broken_share = 0.6F;
/// A straight sweep must have this many times the S/N of a dispersed one, which is more than a burst's own drift gives.
inline constexpr float chirp_ratio = 1.12F;
/// Sigmas by which any event's DM must fit better than none. One in 25 lone impulses gets that far.
inline constexpr float least_dispersion = 1.75F;
/// The chance allowed that any of a run of undispersed impulses passes for dispersed.
inline constexpr double impulse_chance = 0.005;
/// So many dispersed pulses at one DM are a source, which vouches for those whose own DM is in doubt.
inline constexpr int least_repeats = 3;

/// What sifting needs to know of the search. DMs are those that are left in the data.
struct SiftingRules {
    double sweep_s = 0;    ///< the longest that an event can have
    double width_max = 0;  ///< s; of those that were sought at any DM
    double slow_width_max = 0;
    bool tells_dm = true;  ///< whether an event that is not dispersed in these data is interference
    bool tells_narrow = true;
    double dm_min = 0, dm_max = 0;
    double removed_dm = 0;
};

SiftingRules rules_of(const Plan& plan);

/// Seconds that an event's sweep takes to cross its own band.
double own_sweep_s(const Candidate& candidate);

/// Why an event is rejected whatever lies around it, as docs/outputs.md names it; empty if it is not.
std::string_view own_fault(const Event& event, const SiftingRules& rules);

}  // namespace hd
