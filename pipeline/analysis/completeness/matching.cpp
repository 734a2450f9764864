#include "pipeline/analysis/completeness/matching.hpp"

#include <algorithm>
#include <cmath>

namespace hd::inject {
namespace {

/// In widths of the pulse: how far apart two sweeps may pass the middle of their band, and differ in length across it.
constexpr double time_limit = 2;
constexpr double sweep_limit = 6;
/// An earlier candidate may move when a pulse is added near it, so it is sought further out.
constexpr double earlier_slack = 2;

}  // namespace

PulseMatcher::PulseMatcher(const SearchedData& searched, std::vector<Candidate> candidates)
    : searched_(searched), candidates_(std::move(candidates)) {
    for (const Candidate& candidate : candidates_) {
        longest_sweep_s_ =
            std::max(longest_sweep_s_, candidate.dm * delay_per_dm(searched.bottom_mhz, searched.top_mhz));
    }
}

bool PulseMatcher::follows(const Candidate& candidate, const Pulse& pulse, double width_s) const {
    const Range band = searched_.band(pulse);
    const double low = std::max<double>(band.low, candidate.freq_low_mhz);
    const double high = std::min<double>(band.high, candidate.freq_high_mhz);
    if (low > high) return false;
    const auto lag = [&](double freq_mhz) {
        return candidate.time_s + candidate.dm * delay_per_dm(freq_mhz, searched_.top_mhz) -
               searched_.arrival_s(pulse, freq_mhz);
    };
    return std::abs(lag(low) + lag(high)) / 2 <= time_limit * width_s &&
           std::abs(lag(low) - lag(high)) <= sweep_limit * width_s;
}

const Candidate* PulseMatcher::best(const Pulse& pulse, bool accepted, double slack) const {
    const double width_s = slack * searched_.width_s(pulse);
    const double latest = searched_.crossing(pulse).high + (time_limit + sweep_limit) * width_s;
    const double earliest = searched_.crossing(pulse).low - (time_limit + sweep_limit) * width_s - longest_sweep_s_;
    const Candidate* brightest = nullptr;
    auto candidate = std::ranges::lower_bound(candidates_, earliest, {}, &Candidate::time_s);
    for (; candidate != candidates_.end() && candidate->time_s <= latest; ++candidate) {
        if (candidate->reason.empty() != accepted || !follows(*candidate, pulse, width_s)) continue;
        if (brightest == nullptr || candidate->snr > brightest->snr) brightest = &*candidate;
    }
    return brightest;
}

void PulseMatcher::judge(Injection& injection, const PulseMatcher& without) const {
    using Fate = Injection::Fate;
    const Pulse& pulse = injection.pulse;
    // This goes by the data alone, whatever became of the pulse, so leaving it out favours neither outcome.
    if (without.best(pulse, true, earlier_slack) != nullptr) {
        injection.fate = Fate::confused;
        return;
    }
    // An event that was rejected before, and is now accepted with much the same S/N, is not the pulse.
    const Candidate* earlier = without.best(pulse, false, earlier_slack);
    for (const bool accepted : {true, false}) {
        const Candidate* candidate = best(pulse, accepted, 1);
        if (candidate == nullptr || (accepted && earlier != nullptr && std::abs(candidate->snr - earlier->snr) < 1))
            continue;
        injection.fate = accepted ? Fate::found : Fate::rejected;
        injection.candidate = *candidate;
        return;
    }
    injection.fate = Fate::missed;
}

}  // namespace hd::inject
