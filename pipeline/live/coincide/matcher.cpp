#include "pipeline/live/coincide/matcher.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace hd::beams {
namespace {

// In widths of the wider detection.
constexpr double sweep_tolerance = 3.003;  ///< Heimdall's rows may be exactly 3 apart
constexpr double reach = 16;  ///< in the highest channel, to which an error in a low sub-band's DM carries far

constexpr double most_width_ratio = 8.008;
/// Where the band is not known.
constexpr double dm_slack = 20, dm_share = 0.2;

constexpr int least_most_beams = 4;
/// Between the second and the third ring of a hexagonal pattern.
constexpr double radius_in_spacings = 1.8;
/// On each side in time, and in each octave of width. It bounds the work in a storm.
constexpr int most_examined = 8192;

constexpr int mask_beams = 16;
constexpr std::uint32_t interference_bit = 1U << mask_beams;

double width_of(const Detection& s) { return std::max({double{s.candidate.width_s}, s.beam->header.tsamp, 1e-6}); }

bool is_accepted(const Detection* s) { return s->candidate.reason.empty(); }

/// Those that their own search accepted come first. The rest of the order only makes it the same on every run.
bool outranks(const Detection* a, const Detection* b) {
    const auto rank = [](const Detection* s) {
        return std::tuple(!is_accepted(s), -s->candidate.snr, s->beam->header.beam, s->when_s, s->candidate.dm);
    };
    return rank(a) < rank(b);
}

/// Of each beam, the one that is nearest in time to `leader`; a rejected one only if there is no other.
std::vector<Detection*> nearest_by_beam(const Detection& leader, std::vector<Detection*> others) {
    const auto rank = [&](const Detection* s) {
        return std::tuple(s->beam->key, !is_accepted(s), std::abs(s->when_s - leader.when_s), -s->candidate.snr);
    };
    std::ranges::sort(others, {}, rank);
    const auto repeats = std::ranges::unique(others, {}, [](const Detection* s) { return s->beam->key; });
    others.erase(repeats.begin(), repeats.end());
    return others;
}

/// Whether each beam has a brighter neighbour, as around a source. `positions` has the brightest first.
bool is_one_patch(std::span<const Direction> positions, double neighbour_deg) {
    for (std::size_t i = 1; i < positions.size(); ++i) {
        const auto is_near = [&](const Direction& other) {
            return separation_deg(positions[i], other) <= neighbour_deg;
        };
        if (std::ranges::none_of(positions.first(i), is_near)) return false;
    }
    return true;
}

}  // namespace

bool coincide(const Detection& a, const Detection& b) {
    const double wide = std::max(width_of(a), width_of(b));
    const double apart_s = a.when_s - b.when_s;
    if (wide > std::min(width_of(a), width_of(b)) * most_width_ratio) return false;
    if (std::abs(apart_s) > reach * wide) return false;
    const Candidate& p = a.candidate;
    const Candidate& q = b.candidate;
    const double limit_s = sweep_tolerance * wide;
    if (p.freq_low_mhz <= 0 || q.freq_low_mhz <= 0) {
        return std::abs(apart_s) <= limit_s && std::abs(p.dm - q.dm) <= dm_slack + dm_share * std::max(p.dm, q.dm);
    }
    const double low = std::max(p.freq_low_mhz, q.freq_low_mhz);
    const double high = std::min(p.freq_high_mhz, q.freq_high_mhz);
    const auto delay_s = [](const Detection& s, double mhz) {
        return s.candidate.dm * delay_per_dm(mhz, s.beam->top_mhz > 0 ? s.beam->top_mhz : s.candidate.freq_high_mhz);
    };
    const auto meet = [&](double mhz) { return std::abs(apart_s + delay_s(a, mhz) - delay_s(b, mhz)) <= limit_s; };
    return low < high && meet(low) && meet(high);
}

std::optional<double> radius_deg(const Rules& rules, const Pointing& pointing) {
    if (rules.radius_deg > 0) return rules.radius_deg;
    const std::optional<double> spacing = pointing.spacing_deg();
    return spacing ? std::optional(radius_in_spacings * *spacing) : std::nullopt;
}

void sort_by_time(std::vector<Detection*>& detections) {
    std::vector<std::pair<double, Detection*>> timed;
    timed.reserve(detections.size());
    for (Detection* detection : detections) timed.emplace_back(detection->when_s, detection);
    std::sort(timed.begin(), timed.end(), [](const auto& a, const auto& b) {
        return a.first != b.first ? a.first < b.first : outranks(a.second, b.second);
    });
    std::ranges::transform(timed, detections.begin(), [](const auto& one) { return one.second; });
}

void Matcher::add(Detection& detection) {
    ByTime& by_time = by_octave_[std::ilogb(width_of(detection))];
    by_time.emplace_hint(by_time.end(), std::pair(detection.when_s, &detection), &detection);
}

void Matcher::remove(const Detection& detection) {
    by_octave_[std::ilogb(width_of(detection))].erase({detection.when_s, &detection});
}

std::vector<Detection*> Matcher::partners(const Detection& detection, std::size_t enough) const {
    std::vector<Detection*> found;
    const double width = width_of(detection);
    const double widths = detection.candidate.freq_low_mhz > 0 ? reach : sweep_tolerance;
    const auto last = by_octave_.upper_bound(std::ilogb(width * most_width_ratio));
    for (auto octave = by_octave_.lower_bound(std::ilogb(width / most_width_ratio)); octave != last; ++octave) {
        const double reach_s = widths * std::max(width, std::ldexp(2.0, octave->first));
        const auto scan = [&](auto next, const auto& end) {
            for (int examined = 0; next != end && examined < most_examined && found.size() < enough;
                 ++next, ++examined) {
                Detection* const other = next->second;
                if (std::abs(next->first.first - detection.when_s) > reach_s) return;
                if (other->beam->key != detection.beam->key && coincide(detection, *other)) found.push_back(other);
            }
        };
        const ByTime& by_time = octave->second;
        const auto middle = by_time.lower_bound({detection.when_s, &detection});
        scan(middle, by_time.end());
        scan(std::make_reverse_iterator(middle), by_time.rend());
    }
    return found;
}

void Matcher::judge(Coincidence& event) const {
    const Detection& brightest = *event.seen.front();
    const Pointing& pointing = *brightest.beam->pointing;
    const auto faint = std::ranges::find_if(
        event.seen, [&](const Detection* s) { return s->candidate.snr < rules_.sidelobe * brightest.candidate.snr; });
    const std::span<const Detection* const> counted(event.seen.begin(), faint);
    std::vector<Direction> positions;
    for (const Detection* s : counted) {
        if (!s->beam->position || !brightest.beam->position || s->beam->pointing.get() != &pointing) continue;
        const double apart = separation_deg(positions.emplace_back(*s->beam->position), *brightest.beam->position);
        event.separation_deg = std::max(event.separation_deg.value_or(0), apart);
    }
    const int most = rules_.most_beams > 0 ? rules_.most_beams : std::max(least_most_beams, pointing.beams / 10);
    if (std::ssize(counted) > most) {
        event.reason = "many-beams";
    } else if (!is_one_patch(positions, radius_deg(rules_, pointing).value_or(HUGE_VAL))) {
        event.reason = "distant-beams";
    }
}

Coincidence Matcher::form(Detection& leader, std::span<Detection* const> others) const {
    Coincidence event{.leader = &leader, .seen = {&leader}};
    std::ranges::copy(nearest_by_beam(leader, {others.begin(), others.end()}), std::back_inserter(event.seen));
    std::ranges::stable_sort(event.seen, std::greater{}, [](const Detection* s) { return s->candidate.snr; });
    judge(event);

    const Detection& brightest = *event.seen.front();
    Verdict verdict{.beams = static_cast<int>(event.seen.size()),
                    .mask = event.reason.empty() ? 0 : interference_bit,
                    .best_beam = brightest.beam->from_one,
                    .best_snr = brightest.candidate.snr};
    for (const Detection* s : event.seen) {
        if (s->beam->from_one <= mask_beams) verdict.mask |= 1U << (s->beam->from_one - 1);
    }
    std::vector<Detection*> free;
    std::ranges::copy_if(others, std::back_inserter(free), [](const Detection* s) { return !s->verdict; });
    free = nearest_by_beam(leader, std::move(free));
    free.push_back(&leader);
    // An earlier event would have taken the leader, had it been there.
    const auto earlier = std::ranges::find_if(others, [&](const Detection* s) {
        return !s->led.empty() && is_accepted(s) && std::ranges::find(s->led, leader.beam->key) == s->led.end();
    });
    const bool is_late = earlier != others.end();
    if (is_late && event.reason.empty()) event.reason = "late";
    for (Detection* member : free) {
        member->verdict = verdict;
        (is_late ? **earlier : leader).led.push_back(member->beam->key);
    }
    return event;
}

std::vector<Coincidence> Matcher::close(std::vector<Detection*> due) {
    std::vector<Coincidence> events;
    // Most are alone, and for them the order does not matter. In time order their neighbours are in the cache.
    sort_by_time(due);
    std::erase_if(due, [&](Detection* detection) {
        if (detection->verdict || !partners(*detection, 1).empty()) return false;
        Coincidence event = form(*detection, {});
        if (is_accepted(detection)) events.push_back(std::move(event));
        return true;
    });
    const std::ptrdiff_t alone = std::ssize(events);
    std::ranges::sort(due, outranks);
    for (Detection* const detection : due) {
        while (!detection->verdict) {
            // A brighter one that is not yet due leads all the same.
            std::vector<Detection*> others = partners(*detection);
            Detection* leader = detection;
            for (Detection* const other : others) {
                if (!other->verdict && outranks(other, leader)) leader = other;
            }
            if (leader != detection) others = partners(*leader);
            Coincidence event = form(*leader, others);
            // A shadow repeats a brighter signal, which has an event of its own.
            const bool is_interference = event.reason.ends_with("-beams") && leader->candidate.reason != "shadow";
            if (is_accepted(leader) || is_interference) events.push_back(std::move(event));
        }
    }
    const auto earlier = [](const Coincidence& a, const Coincidence& b) {
        return a.leader->when_s != b.leader->when_s ? a.leader->when_s < b.leader->when_s
                                                    : outranks(a.leader, b.leader);
    };
    std::stable_sort(events.begin() + alone, events.end(), earlier);
    std::inplace_merge(events.begin(), events.begin() + alone, events.end(), earlier);
    return events;
}

}  // namespace hd::beams
