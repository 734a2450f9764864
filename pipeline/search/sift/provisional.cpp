#include "pipeline/search/sift/provisional.hpp"

#include <algorithm>

#include "kernels/group/coincide.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {

ProvisionalCandidates::ProvisionalCandidates(const Plan& plan) : plan_(plan), sifter_(plan.band, rules_of(plan)) {}

/// Nothing is asked of the widths, since a first look at a wide pulse may take in only its peak. A fit in a small part
/// of the band hardly fixes its DM, and must not stand for a far brighter sweep that crosses it.
bool ProvisionalCandidates::is_same_pulse(const Candidate& earlier, const Candidate& later) const {
    constexpr Tolerances same_pulse{.time = 1, .width = 1e9};
    const auto as_hit = [&](const Candidate& c) {
        const auto delay = [&](double mhz) {
            return static_cast<float>(plan_.band.delay.front() + delay_per_dm(mhz, plan_.band.freq_mhz.front()));
        };
        const double dm = c.features.dm_outside != 0 ? c.features.dm_outside : c.dm;
        return Hit{c.time_s,
                   static_cast<float>(dm - plan_.removed_dm),
                   c.width_s,
                   0,
                   delay(c.freq_high_mhz),
                   delay(c.freq_low_mhz)};
    };
    const Hit first = as_hit(earlier);
    const Hit second = as_hit(later);
    const double apart_s = std::abs(second.dm - first.dm) * (second.delay_bottom - second.delay_top);
    return coincide(first, second, same_pulse) &&
           (later.snr < 1.5F * earlier.snr || apart_s < same_pulse.dm * second.width);
}

void ProvisionalCandidates::announce(Candidate candidate, Records& records) {
    candidate.id = 0;
    candidate.trigger = ++count_;
    records.provisional.push_back(candidate);
    candidate.cutout = {};
    open_.push_back(std::move(candidate));
}

void ProvisionalCandidates::add(std::vector<Event> events, double now, Records& records) {
    // The fit of a whole sweep comes first, if there is to be one.
    const auto is_unfinished = [&](const Event& event) {
        const Candidate& fit = event.candidate;
        return plan_.sweep_end(fit.time_s, fit.dm) > now;
    };
    std::ranges::move(std::exchange(unfinished_, {}), std::back_inserter(events));
    const auto later = std::ranges::stable_partition(events, std::not_fn(is_unfinished));
    unfinished_.assign(std::make_move_iterator(later.begin()), std::make_move_iterator(later.end()));
    events.erase(later.begin(), later.end());

    std::vector<Candidate> judged = sifter_.judge(std::move(events), unfinished_, records.final_until);
    std::ranges::stable_sort(judged, std::greater(), &Candidate::snr);
    const std::ptrdiff_t before = std::ssize(open_);
    for (Candidate& candidate : judged) {
        const auto covers = [&](const Candidate& earlier) { return is_same_pulse(earlier, candidate); };
        if (!candidate.reason.empty() || std::any_of(open_.begin(), open_.begin() + before, covers)) continue;
        announce(std::move(candidate), records);
    }

    for (Candidate& candidate : records.candidates) {
        if (!candidate.reason.empty()) continue;
        const auto distance = [&](const Candidate& earlier) {
            if (earlier.event == candidate.event) return 0.0;
            return is_same_pulse(earlier, candidate) ? std::abs(earlier.time_s - candidate.time_s) + 1 : HUGE_VAL;
        };
        auto match = std::ranges::min_element(open_, {}, distance);
        if (match == open_.end() || std::isinf(distance(*match))) {
            announce(candidate, records);
            match = open_.end() - 1;
        }
        candidate.trigger = match->trigger;
        open_.erase(match);
    }
    // Two fits of one pulse pass their band at one time, but may reach the top of the whole band far apart.
    const auto gone = std::ranges::stable_partition(open_, [&](const Candidate& c) {
        return plan_.sweep_end(c.time_s, std::max(c.dm - plan_.removed_dm, 0.0)) + 2 * c.width_s >= records.final_until;
    });
    records.withdrawn.assign(gone.begin(), gone.end());
    open_.erase(gone.begin(), gone.end());
}

}  // namespace hd
