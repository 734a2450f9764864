#include "pipeline/search/sift/provisional.hpp"

#include <algorithm>

#include "kernels/group/coincide.hpp"
#include "pipeline/search/group/prompt.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {
namespace {

/// Nothing is asked of the widths, since a first look at a wide pulse may take in only its peak.
constexpr Tolerances same_pulse{.time = 1, .width = 1e9};
/// Two fits of one sweep differ in S/N by less than this factor, unless one has seen less of it.
constexpr float far_brighter = 1.5F;
/// A fit that was cut short reads low. It waits so many of its widths for that of a wider hit.
constexpr double wait_widths = 3;
/// The number of an event that is in no record, while it is judged. The sifter takes 0 for a group that was not
/// measured.
constexpr std::int64_t unrecorded = 1;

}  // namespace

ProvisionalCandidates::ProvisionalCandidates(const Plan& plan) : plan_(plan), sifter_(plan.band, rules_of(plan)) {}

Hit ProvisionalCandidates::as_hit(const Candidate& c) const {
    const auto delay = [&](double mhz) {
        return static_cast<float>(plan_.band.delay.front() + delay_per_dm(mhz, plan_.band.freq_mhz.front()));
    };
    const double dm = c.features.dm_outside != 0 ? c.features.dm_outside : c.dm;
    return {c.time_s,
            static_cast<float>(dm - plan_.removed_dm),
            c.width_s,
            0,
            delay(c.freq_high_mhz),
            delay(c.freq_low_mhz)};
}

/// A fit in a small part of the band hardly fixes its DM, and must not stand for a far brighter sweep that crosses it.
bool ProvisionalCandidates::is_same_pulse(const Candidate& earlier, const Candidate& later) const {
    const Hit first = as_hit(earlier);
    const Hit second = as_hit(later);
    const double apart_s = std::abs(second.dm - first.dm) * (second.delay_bottom - second.delay_top);
    return coincide(first, second, same_pulse) && (later.snr < far_brighter * earlier.snr || apart_s < second.width);
}

/// Two fits of one pulse pass their band at one time, but may reach the top of the whole band far apart.
bool ProvisionalCandidates::has_passed(const Candidate& c, double time_s) const {
    return plan_.sweep_end(c.time_s, std::max(c.dm - plan_.removed_dm, 0.0)) + 2 * c.width_s < time_s;
}

bool ProvisionalCandidates::is_announced(const Hit& hit, bool early) const {
    const auto covers = [&](const Candidate& c) {
        // Its band is where it had been seen, and its sweep goes on below.
        Hit sweep = as_hit(c);
        sweep.delay_bottom = std::max(sweep.delay_bottom, hit.delay_bottom);
        return coincide(sweep, hit, same_pulse);
    };
    return (early && std::ranges::any_of(early_, covers)) || std::ranges::any_of(open_, covers);
}

void ProvisionalCandidates::announce(Candidate candidate, Records& records) {
    const auto early = std::ranges::find_if(early_, [&](const Candidate& c) {
        return c.snr < far_brighter * candidate.snr && coincide(as_hit(c), as_hit(candidate), same_pulse);
    });
    candidate.id = 0;
    candidate.trigger = early != early_.end() ? early->trigger : ++count_;
    if (early != early_.end()) early_.erase(early);
    records.provisional.push_back(candidate);
    candidate.cutout = {};
    open_.push_back(std::move(candidate));
}

void ProvisionalCandidates::announce_new(std::vector<Candidate> judged, Records& records) {
    std::ranges::stable_sort(judged, std::greater(), &Candidate::snr);
    const std::ptrdiff_t before = std::ssize(open_);
    for (Candidate& candidate : judged) {
        const auto covers = [&](const Candidate& earlier) { return is_same_pulse(earlier, candidate); };
        if (!candidate.reason.empty()) continue;
        const auto earlier = std::find_if(open_.begin(), open_.begin() + before, covers);
        if (earlier == open_.begin() + before) {
            announce(std::move(candidate), records);
        } else if (candidate.event > 0 && (earlier->event == 0 || candidate.snr > earlier->snr)) {
            candidate.trigger = earlier->trigger;
            candidate.cutout = {};
            records.revised.push_back(*earlier = std::move(candidate));
        }
    }
}

void ProvisionalCandidates::confirm(Records& records) {
    const auto take = [&](Candidate& candidate, auto sent) {
        candidate.trigger = sent->trigger;
        open_.erase(sent);
    };
    // Those that were sent themselves come first, or a neighbour could take their triggers.
    std::vector<Candidate*> others;
    for (Candidate& candidate : records.candidates) {
        if (!candidate.reason.empty()) continue;
        const auto own = std::ranges::find(open_, candidate.event, &Candidate::event);
        own != open_.end() ? take(candidate, own) : others.push_back(&candidate);
    }
    for (Candidate* candidate : others) {
        const auto distance = [&](const Candidate& earlier) {
            return is_same_pulse(earlier, *candidate) ? std::abs(earlier.time_s - candidate->time_s) : HUGE_VAL;
        };
        auto match = std::ranges::min_element(open_, {}, distance);
        if (match == open_.end() || std::isinf(distance(*match))) {
            announce(*candidate, records);
            match = open_.end() - 1;
        }
        take(*candidate, match);
    }
}

void ProvisionalCandidates::add(std::vector<Event> events, double now, Records& records) {
    // The fit of a whole pulse comes first, if there is to be one.
    const auto is_unfinished = [&](const Event& event) {
        const Candidate& fit = event.candidate;
        return plan_.sweep_end(fit.time_s, fit.dm) + (event.cut_short ? wait_widths * fit.width_s : 0) > now;
    };
    std::ranges::move(std::exchange(unfinished_, {}), std::back_inserter(events));
    const auto later = std::ranges::stable_partition(events, std::not_fn(is_unfinished));
    unfinished_.assign(std::make_move_iterator(later.begin()), std::make_move_iterator(later.end()));
    events.erase(later.begin(), later.end());

    announce_new(sifter_.judge(std::move(events), unfinished_, records.final_until), records);

    confirm(records);
    for (std::vector<Candidate>* sent : {&open_, &early_}) {
        const auto gone = std::ranges::stable_partition(
            *sent, [&](const Candidate& c) { return !has_passed(c, records.final_until); });
        records.withdrawn.insert(records.withdrawn.end(), gone.begin(), gone.end());
        sent->erase(gone.begin(), gone.end());
    }
}

void ProvisionalCandidates::add_wide(std::vector<Event> events, double now, Records& records) {
    std::erase_if(events, [&](const Event& event) {
        const Candidate& fit = event.candidate;
        return plan_.sweep_end(fit.time_s, fit.dm) + fit.width_s > now || !own_fault(event, rules_of(plan_)).empty();
    });
    if (events.empty()) return;
    for (Event& event : events) event.candidate.event = unrecorded;
    std::vector<Candidate> judged = Sifter(sifter_).judge(std::move(events), unfinished_, records.final_until);
    for (Candidate& candidate : judged) candidate.event = 0;
    announce_new(std::move(judged), records);
}

void ProvisionalCandidates::add_early(std::vector<Event> events, double now, Records& records) {
    const Band& band = plan_.band;
    std::erase_if(upper_, [&](const Event& e) { return plan_.sweep_end(e.candidate.time_s, e.candidate.dm) < now; });
    const auto bright_snr = static_cast<float>(early_snr(plan_));
    std::vector<Event> bright;
    for (Event& event : events) {
        Candidate& fit = event.candidate;
        const auto is_seen = [&](const Span& rows) { return fit.time_s + fit.dm * rows.delay < now; };
        const auto seen = static_cast<int>(std::ranges::find_if_not(band.coarse, is_seen) - band.coarse.begin());
        if (seen == 0) continue;
        fit.freq_low_mhz = std::max(fit.freq_low_mhz, band.edges_mhz(0, seen).first);
        // A fit may have moved to a sweep that is short, or has only begun.
        const bool is_early = plan_.sweep(fit.dm) > long_sweep_s && seen < band.coarse_count() &&
                              band.coarse[seen].end >= band.parts.front().end && fit.freq_low_mhz < fit.freq_high_mhz;
        const bool counts = is_early && fit.snr >= bright_snr && own_fault(event, rules_of(plan_)).empty();
        fit.event = unrecorded;
        (counts ? bright : upper_).push_back(std::move(event));
        if (!counts) upper_.back().candidate.cutout = {};
    }
    if (bright.empty()) return;

    // Only sweeps that come near a bright one cast shadows on it.
    std::vector<Event> near;
    std::ranges::copy_if(upper_, std::back_inserter(near), [&](const Event& other) {
        return std::ranges::any_of(bright, [&](const Event& event) {
            const Candidate& a = event.candidate;
            const Candidate& b = other.candidate;
            const double top_gap = a.time_s - b.time_s;
            const auto [least, most] = std::minmax({top_gap, top_gap + (a.dm - b.dm) * (now - a.time_s) / a.dm});
            const double reach = loud_sigmas * (a.width_s + b.width_s);
            return least < reach && most > -reach;
        });
    });
    std::vector<Candidate> judged = Sifter(sifter_).judge(bright, near, records.final_until);
    for (Event& event : bright) upper_.emplace_back(std::move(event)).candidate.cutout = {};

    std::ranges::stable_sort(judged, std::greater(), &Candidate::snr);
    for (Candidate& candidate : judged) {
        if (!candidate.reason.empty() || candidate.snr < bright_snr || is_announced(as_hit(candidate), true)) continue;
        candidate.event = 0;
        candidate.trigger = ++count_;
        records.early.push_back(candidate);
        candidate.cutout = {};
        early_.push_back(std::move(candidate));
    }
}

}  // namespace hd
