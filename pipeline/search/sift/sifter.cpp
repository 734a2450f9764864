#include "pipeline/search/sift/sifter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <queue>
#include <tuple>

#include "pipeline/base/statistics.hpp"
#include "pipeline/search/sift/shadow.hpp"

namespace hd {
namespace {

/// Seconds before and after an event in which interference and repeating sources bear on it.
constexpr double context_before = 50;
constexpr double context_after = 10;
/// An event with more than this share of its signal in a thirty-second of the band is narrow.
constexpr float narrow_share = 0.75F;
constexpr int least_groups_for_narrow = 32;
/// Sigmas by which any event's DM must fit better than none, and the chance allowed that one from a run of
/// undispersed impulses does so.
constexpr float least_dispersion = 1.75F;
constexpr double impulse_chance = 0.005;
/// In a storm, impulses that overlap fake a sweep of up to about their width, which leaves this much S/N at DM 0.
constexpr float storm_ratio = 0.85F;

double time_of(const Event& event) { return event.candidate.time_s; }

/// A total order, so that nothing depends on the order of delivery.
auto sort_key(const Event& event) {
    const Candidate& c = event.candidate;
    return std::tuple(c.time_s, c.dm, c.snr, event.understudy, c.members);
}

/// The delay at the middle of an event's band, and that across it.
std::pair<double, double> delays_of(const Event& event, const Band& band) {
    const double top = band.delay.front() - delay_per_dm(band.freq_mhz.front(), event.candidate.freq_high_mhz);
    const double across = delay_per_dm(event.candidate.freq_low_mhz, event.candidate.freq_high_mhz);
    return {top + across / 2, across};
}

}  // namespace

Sifter::Sifter(const Band& band, const Rules& rules)
    : band_(band),
      rules_(rules),
      window_(std::max(rules.sweep_s, 8.0)),
      ahead_(std::max(rules.sweep_s + 8 * rules.width_max, context_after)),
      behind_(std::max(ahead_, context_before)) {}

void Sifter::add(std::vector<Event> events) { std::ranges::move(events, std::back_inserter(waiting_)); }

void Sifter::add_impulses(std::span<const double> times) {
    for (const double time : times) impulses_.insert(std::ranges::upper_bound(impulses_, time), time);
}

/// Whether two or more narrower events within this one explain the data better than it does.
bool Sifter::is_blend(const Event& event, std::span<const Event> events) const {
    const Candidate& wide = event.candidate;
    const auto [middle, across] = delays_of(event, band_);
    const auto offset = [&](const Candidate& other) {
        return other.time_s - wide.time_s + (other.dm - wide.dm) * middle;
    };
    std::vector<const Candidate*> parts;
    const double reach = wide.width_s * (1 + middle / std::max(across, 1e-30));
    for (auto other = std::ranges::lower_bound(events, wide.time_s - reach, {}, time_of);
         other != events.end() && time_of(*other) < wide.time_s + reach; ++other) {
        const Candidate& part = other->candidate;
        if (!other->footprint.empty() && part.snr < wide.snr && 2.2F * part.width_s < wide.width_s &&
            std::abs(offset(part)) < 0.75 * wide.width_s && std::abs(part.dm - wide.dm) * across < wide.width_s) {
            parts.push_back(&part);
        }
    }
    std::ranges::stable_sort(parts, std::greater(), &Candidate::snr);
    std::vector<const Candidate*> apart;
    float explained = 0;
    for (const Candidate* part : parts) {
        const auto overlaps = [&](const Candidate* other) {
            return std::abs(offset(*part) - offset(*other)) < 0.8F * (part->width_s + other->width_s);
        };
        if (std::ranges::any_of(apart, overlaps)) continue;
        apart.push_back(part);
        explained += square(part->snr);
    }
    return explained > square(wide.snr);
}

/// For each event, the S/N of its own in each group, or nothing if it is a shadow. Sets features.shadow_snr.
///
/// The event with most S/N left is an original; what it lends is then taken off the others, and so on.
std::vector<std::vector<float>> Sifter::find_originals(std::span<Event> events) const {
    std::vector<std::vector<float>> own(events.size());
    std::vector<Shadow> shadows;
    std::vector<std::size_t> lenders_seen(events.size());
    std::priority_queue<std::pair<float, std::size_t>> queue;
    for (std::size_t i = 0; i < events.size(); ++i) {
        Shadow& shadow = shadows.emplace_back(events[i]);
        if (events[i].footprint.empty()) continue;
        const double earliest = time_of(events[i]) - rules_.sweep_s - 8 * rules_.width_max;
        for (auto past = past_.rbegin(); past != past_.rend() && time_of(past->event) > earliest; ++past) {
            shadow.add(band_, past->event, past->own);
        }
        queue.emplace(is_blend(events[i], events) ? 0 : shadow.sure_snr(), i);
    }
    std::vector<std::size_t> originals;
    while (!queue.empty()) {
        const std::size_t i = queue.top().second;
        queue.pop();
        for (; lenders_seen[i] < originals.size(); ++lenders_seen[i]) {
            const std::size_t lender = originals[lenders_seen[i]];
            shadows[i].add(band_, events[lender], own[lender]);
        }
        const float snr = shadows[i].sure_snr();
        Candidate& candidate = events[i].candidate;
        candidate.features.shadow_snr = std::min(shadows[i].lent(), candidate.snr - snr);
        // What is lent only in passing must not tip a faint event under the threshold by its doubt alone.
        if (snr < events[i].threshold &&
            (candidate.snr - shadows[i].lent() < events[i].threshold || snr < 0.93F * events[i].threshold))
            continue;
        if (!queue.empty() && snr < queue.top().first) {
            queue.emplace(snr, i);
            continue;
        }
        own[i] = shadows[i].own();
        originals.push_back(i);
    }
    return own;
}

/// An event whose sweep is far longer than itself is not undispersed, whatever else lies on that sweep.
bool Sifter::may_be_undispersed(const Event& event) const {
    return event.candidate.dm * delays_of(event, band_).second < 6 * event.candidate.width_s;
}

/// The more undispersed impulses there are around an event, the more plainly dispersed it must be. A source that
/// repeats at one DM vouches for its own pulses, each of which may leave the DM in doubt.
bool Sifter::is_undispersed(const Event& event, std::span<const Event* const> context) const {
    const Candidate& candidate = event.candidate;
    if (rules_.local_dm < 0) return false;
    if (candidate.dm < rules_.local_dm) return true;
    const float ratio = candidate.features.zero_dm_ratio;
    if (!may_be_undispersed(event) || (event.dispersion_snr > 6 && ratio < storm_ratio)) return false;
    const double first = candidate.time_s - context_before;
    const double end = candidate.time_s + context_after;
    auto impulses = std::ranges::lower_bound(impulses_, end) - std::ranges::lower_bound(impulses_, first);
    std::ptrdiff_t repeats = 0;
    for (const Event* other : context) {
        const Candidate& near = other->candidate;
        if (other == &event || near.time_s < first || near.time_s >= end) continue;
        if (near.dm < rules_.local_dm || (may_be_undispersed(*other) && other->dispersion_snr < 1)) {
            ++impulses;
        } else if (other->dispersion_snr >= 2 &&
                   std::abs(near.dm - candidate.dm) < 2.5 * std::hypot(near.dm_error, candidate.dm_error)) {
            ++repeats;
        }
    }
    if (repeats >= 3 && repeats > impulses) return false;
    if (ratio > std::lerp(1.0F, storm_ratio, ramp_between(static_cast<float>(impulses), 10, 400))) return true;
    const double chance = std::erfc(event.dispersion_snr / std::numbers::sqrt2) / 2;
    return event.dispersion_snr < least_dispersion || chance * static_cast<double>(impulses) > impulse_chance;
}

/// Reaches verdicts on the events before `end`.
void Sifter::settle(double end, std::vector<Candidate>& out) {
    const std::span events(waiting_.begin(), std::ranges::lower_bound(waiting_, end + ahead_, {}, time_of));
    std::vector<std::vector<float>> own = find_originals(events);
    std::vector<const Event*> context;
    context.reserve(past_.size() + events.size());
    for (const Original& original : past_) context.push_back(&original.event);
    for (std::size_t i = 0; i < events.size(); ++i) {
        if (!own[i].empty()) context.push_back(&events[i]);
    }
    std::size_t count = 0;
    for (; count < events.size() && time_of(events[count]) < end; ++count) {
        const Event& event = events[count];
        if (event.witness || (own[count].empty() && event.understudy)) continue;
        Candidate& candidate = out.emplace_back(event.candidate);
        if (own[count].empty()) {
            if (candidate.reason.empty()) candidate.reason = "shadow";
            continue;
        }
        const float kept = 1 - candidate.features.shadow_snr / candidate.snr;
        candidate.snr -= candidate.features.shadow_snr;
        candidate.snr_boxcar *= kept;
        if (band_.group_count() >= least_groups_for_narrow && candidate.features.peak_share > narrow_share) {
            candidate.reason = "narrow";
        } else if (is_undispersed(event, context)) {
            candidate.reason = "zero-dm";
        } else if (candidate.width_s > 1.9 * rules_.width_max &&
                   (may_be_undispersed(event) || candidate.snr < 2 * event.threshold)) {
            candidate.reason = "wide";  // so slow a swell is the baseline's, whose noise is hardly known
        } else if (candidate.dm + 3 * candidate.dm_error < rules_.dm_min) {
            candidate.reason = "out-of-range";
        }
    }
    for (std::size_t i = 0; i < count; ++i) {
        events[i].candidate.cutout = {};
        if (own[i].empty() || events[i].witness) continue;
        const auto place = std::ranges::upper_bound(past_, time_of(events[i]), {},
                                                    [](const Original& original) { return time_of(original.event); });
        past_.insert(place, {std::move(events[i]), std::move(own[i])});
    }
    waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(count));
}

/// When the window begins that holds `time`.
double Sifter::window_of(double time) const {
    return std::floor((time + rules_.start_s) / window_) * window_ - rules_.start_s;
}

/// Drops what cannot bear on an event at `before` or later.
void Sifter::forget(double before) {
    while (!past_.empty() && time_of(past_.front().event) < before - behind_) past_.pop_front();
    while (!impulses_.empty() && impulses_.front() < before - behind_) impulses_.pop_front();
}

double Sifter::settled(double complete_until) const { return window_of(complete_until - ahead_); }

std::vector<Candidate> Sifter::hurry(std::vector<Event> events, double now) {
    std::vector<Candidate> out;
    waiting_ = std::move(events);
    std::ranges::sort(waiting_, {}, sort_key);
    if (!waiting_.empty()) settle(HUGE_VAL, out);
    forget(now - window_);
    return out;
}

std::vector<Candidate> Sifter::close(double complete_until) {
    std::vector<Candidate> out;
    std::ranges::sort(waiting_, {}, sort_key);
    while (!waiting_.empty()) {
        const double first = window_of(time_of(waiting_.front()));
        const double end = std::max(first + window_, std::nextafter(time_of(waiting_.front()), HUGE_VAL));
        if (end + ahead_ > complete_until) break;
        forget(first);
        settle(end, out);
    }
    forget(std::min(complete_until, waiting_.empty() ? complete_until : time_of(waiting_.front())) - window_);
    return out;
}

}  // namespace hd
