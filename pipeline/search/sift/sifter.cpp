#include "pipeline/search/sift/sifter.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <queue>
#include <tuple>
#include <utility>

#include "pipeline/base/statistics.hpp"
#include "pipeline/search/measure/constants.hpp"

namespace hd {
namespace {

double time_of(const Event& event) { return event.candidate.time_s; }

/// A total order, so that nothing depends on the order of delivery.
auto sort_key(const Event& event) {
    const Candidate& c = event.candidate;
    return std::tuple(c.time_s, c.dm, c.snr, event.extra, c.members);
}

/// The delay at the middle of an event's band, and that across it.
std::pair<double, double> delays_of(const Candidate& candidate, const Band& band) {
    if (candidate.freq_low_mhz <= 0) return {0, 0};
    const double top = band.delay.front() - delay_per_dm(band.freq_mhz.front(), candidate.freq_high_mhz);
    const double across = delay_per_dm(candidate.freq_low_mhz, candidate.freq_high_mhz);
    return {top + across / 2, across};
}

/// An accepted pulse lends to all. What was rejected lends only where it truly lies on the other's sweep. A far wider
/// swell has been taken off as the other's baseline; and if the other was measured on cleaned data, these lack what was
/// loud, and count what is faint as noise. What it found outside its own band may be the other itself.
void borrow(Shadow& shadow, const Band& band, const Event& lender, const Lender& lent, const Event& borrower) {
    shadow.add_baseline(band, lent);
    if (!shadow.touches(band, lent)) return;
    const std::vector<float>& own = lent.own;
    const Candidate& theirs = lender.candidate;
    const Candidate& mine = borrower.candidate;
    if (theirs.reason.empty() || !mine.reason.empty()) return shadow.add(band, lender, own);
    if (theirs.width_s >= 2 * mine.width_s) return;
    if (mine.features.restored_share > 0) return shadow.add(band, lender, own);
    if (theirs.features.restored_share > 0.5F) return;
    std::vector<float> left(own.size());
    std::ranges::transform(own, lender.footprint, left.begin(), [](float snr, const Footprint& channel) {
        return snr > loud_sigmas || channel.weight == 0 ? 0 : snr;
    });
    Shadow alone(borrower);
    alone.add(band, lender, left);
    if (alone.lent() > real_sigmas) shadow.add(band, lender, left);
}

/// A rejected event lends nothing to a brighter one, even if its verdict was reached first.
bool gives_way(const Candidate& judged, const Candidate& later) {
    return !judged.reason.empty() && judged.snr - judged.features.shadow_snr < later.snr;
}

/// Calls work(i) for each of `count` events, on several threads if they are many.
template <class Work>
void for_each_event(std::size_t count, Work work) {
    constexpr std::size_t least_share = 16;
    tbb::parallel_for(tbb::blocked_range<std::size_t>(0, count, least_share), [&](const auto& share) {
        for (std::size_t i = share.begin(); i < share.end(); ++i) work(i);
    });
}

}  // namespace

Event unmeasured(const Band& band, const Group& group, double threshold) {
    const Hit& hit = group.best;
    const auto [first, end] = band.coarse_between(hit.delay_top, hit.delay_bottom);
    Event event;
    Candidate& out = event.candidate;
    out.time_s = hit.time;
    out.snr = out.snr_boxcar = hit.snr;
    out.dm = hit.dm;
    out.width_s = hit.width;
    std::tie(out.freq_low_mhz, out.freq_high_mhz) = band.edges_mhz(first, end);
    out.members = group.members;
    const auto sigma_s = static_cast<float>(hit.width / boxcar_sigmas);
    const float weight = 1 / std::sqrt(static_cast<float>(end - first));
    event.footprint.assign(band.coarse.size(), {.sigma_s = sigma_s});
    std::fill(&event.footprint[first], &event.footprint[first] + (end - first),
              Footprint{hit.snr * weight, weight, 0, sigma_s});
    event.threshold = static_cast<float>(threshold);
    event.dispersion_snr = HUGE_VALF;
    return event;
}

Sifter::Sifter(const Band& band, const SiftingRules& rules)
    : band_(band),
      rules_(rules),
      reach_(rules.sweep_s + 2 * loud_sigmas * rules.slow_width_max),
      window_(std::max(reach_ / 2, context_s / 8)) {}

void Sifter::add(std::vector<Event> events) { std::ranges::move(events, std::back_inserter(waiting_)); }

/// Whether two or more narrower events within this one explain the data better than it does.
bool Sifter::is_blend(const Event& event, std::span<const Event> events) const {
    const Candidate& wide = event.candidate;
    const auto [middle, across] = delays_of(wide, band_);
    const auto offset = [&](const Candidate& other) {
        return other.time_s - wide.time_s + (other.dm - wide.dm) * middle;
    };
    std::vector<const Candidate*> parts;
    const double reach = wide.width_s * (1 + middle / std::max(across, 1e-30));
    for (auto other = std::ranges::lower_bound(events, wide.time_s - reach, {}, time_of);
         other != events.end() && time_of(*other) < wide.time_s + reach; ++other) {
        const Candidate& part = other->candidate;
        if (part.reason.empty() && part.snr < wide.snr && 2 * part.width_s < wide.width_s &&
            std::abs(offset(part)) < wide.width_s && std::abs(part.dm - wide.dm) * across < wide.width_s) {
            parts.push_back(&part);
        }
    }
    std::ranges::stable_sort(parts, std::greater(), &Candidate::snr);
    std::vector<const Candidate*> apart;
    float explained = parameter_price;
    for (const Candidate* part : parts) {
        const auto overlaps = [&](const Candidate* other) {
            return std::abs(offset(*part) - offset(*other)) < part->width_s + other->width_s;
        };
        if (std::ranges::any_of(apart, overlaps)) continue;
        apart.push_back(part);
        explained += square(part->snr) - parameter_price;
    }
    return explained > square(wide.snr);
}

/// For each event, what it lends to others, or nothing if it is a shadow. Sets features.shadow_snr.
///
/// The event with most S/N left is an original; what it lends is then taken off the others, and so on.
std::vector<std::optional<Lender>> Sifter::find_originals(std::span<Event> events) const {
    std::vector<std::optional<Lender>> lenders(events.size());
    std::vector<std::optional<Shadow>> shadows(events.size());  // of the events that are still open
    std::vector<float> first_snrs(events.size());
    for_each_event(events.size(), [&](std::size_t i) {
        if (events[i].footprint.empty()) return;
        Shadow& shadow = shadows[i].emplace(events[i]);
        for (auto past = past_.rbegin(); past != past_.rend() && past->lender.time_s > time_of(events[i]) - reach_;
             ++past) {
            if (!gives_way(past->event.candidate, events[i].candidate))
                borrow(shadow, band_, past->event, past->lender, events[i]);
        }
        first_snrs[i] = is_blend(events[i], events) ? 0 : shadow.sure_snr();
    });
    std::priority_queue<std::pair<float, std::size_t>> queue;
    for (std::size_t i = 0; i < events.size(); ++i) {
        if (shadows[i]) queue.emplace(first_snrs[i], i);
    }

    std::vector<std::size_t> originals;
    std::vector<std::size_t> lenders_seen(events.size());
    const auto catch_up = [&](std::size_t i) {
        for (; shadows[i] && lenders_seen[i] < originals.size(); ++lenders_seen[i]) {
            const std::size_t lender = originals[lenders_seen[i]];
            borrow(*shadows[i], band_, events[lender], *lenders[lender], events[i]);
        }
    };
    constexpr std::size_t most_unseen = 16;  // then all catch up together, which does not change the outcome
    while (!queue.empty()) {
        const std::size_t i = queue.top().second;
        queue.pop();
        if (originals.size() - lenders_seen[i] > most_unseen) for_each_event(events.size(), catch_up);
        catch_up(i);
        const float snr = shadows[i]->sure_snr();
        Candidate& candidate = events[i].candidate;
        candidate.features.shadow_snr = std::min(shadows[i]->lent(), candidate.snr - snr);
        // What is lent only in passing must not tip a faint event under the threshold by its doubt alone.
        if (candidate.snr - candidate.features.shadow_snr >= events[i].threshold &&
            snr >= std::sqrt(boxcar_share) * events[i].threshold) {
            if (!queue.empty() && snr < queue.top().first) {
                queue.emplace(snr, i);
                continue;
            }
            lenders[i].emplace(events[i], shadows[i]->own());
            originals.push_back(i);
        }
        shadows[i].reset();
    }
    return lenders;
}

/// The more undispersed impulses there are around an event, the more plainly dispersed it must be.
bool Sifter::is_undispersed(const Event& event, std::span<const Event* const> context) const {
    const Candidate& candidate = event.candidate;
    const double chance = std::erfc(event.dispersion_snr / std::numbers::sqrt2) / 2;
    if (!rules_.tells_dm || chance * static_cast<double>(context.size() + 1000) < impulse_chance) return false;
    int impulses = 0;
    const auto agree = [](const Candidate& a, const Candidate& b) {
        return std::abs(a.dm - b.dm) < real_sigmas * std::hypot(a.dm_error, b.dm_error);
    };
    std::vector<const Candidate*> alike;
    for (const Event* other : context) {
        const Candidate& near = other->candidate;
        if (other == &event || std::abs(near.time_s - candidate.time_s) > context_s) continue;
        if (near.dm < Limits::local_dm || other->dispersion_snr < 1) {
            ++impulses;
        } else if (other->dispersion_snr >= least_dispersion &&
                   std::abs(near.time_s - candidate.time_s) > 2 * near.width_s && agree(near, candidate)) {
            alike.push_back(&near);
        }
    }
    // They must also agree with each other, since an event whose DM is wholly unknown agrees with all.
    std::ranges::sort(alike, {}, &Candidate::dm);
    const auto repeats =
        std::ranges::count_if(alike, [&](const Candidate* one) { return agree(*one, *alike[alike.size() / 2]); });
    if (repeats >= least_repeats && repeats > impulses) return false;
    return event.dispersion_snr < least_dispersion || chance * impulses > impulse_chance;
}

void Sifter::give_reasons(std::span<Event> events) const {
    std::vector<const Event*> context;
    context.reserve(past_.size() + events.size());
    for (const Original& original : past_) context.push_back(&original.event);
    for (const Event& event : events) context.push_back(&event);
    for (Event& event : events) {
        if (event.footprint.empty()) continue;  // it came with its reason
        event.candidate.reason = own_fault(event, rules_);
        if (event.candidate.reason.empty() && is_undispersed(event, context)) event.candidate.reason = "zero-dm";
    }
}

/// Gives it the DM of the sky, within the range that was asked for.
Candidate Sifter::finished(Candidate candidate) const {
    const double edge = std::clamp(candidate.dm, rules_.dm_min, rules_.dm_max);
    if (candidate.event > 0 && edge != candidate.dm) {
        if (candidate.dm > edge || rules_.dm_min > 0) {
            candidate.features.dm_outside = static_cast<float>(candidate.dm + rules_.removed_dm);
        } else {
            candidate.time_s += (candidate.dm - edge) * delays_of(candidate, band_).first;
        }
        candidate.dm = edge;
    }
    candidate.dm += rules_.removed_dm;
    return candidate;
}

/// Reaches verdicts on those of the events that are due, and moves them to the past. The events are in order.
void Sifter::settle(std::span<Event> events, const std::function<bool(const Event&)>& is_due,
                    std::vector<Candidate>& out) {
    give_reasons(events);
    std::vector<std::optional<Lender>> lenders = find_originals(events);
    for (std::size_t i = 0; i < events.size(); ++i) {
        Event& event = events[i];
        if (!is_due(event) || (!lenders[i] && event.extra)) continue;
        Cutout cutout = std::exchange(event.candidate.cutout, {});
        Candidate& candidate = out.emplace_back(finished(event.candidate));
        candidate.cutout = std::move(cutout);
        if (!lenders[i]) {
            if (!event.footprint.empty()) candidate.reason = "shadow";
            continue;
        }
        candidate.snr_boxcar *= 1 - candidate.features.shadow_snr / candidate.snr;
        candidate.snr -= candidate.features.shadow_snr;
        const auto place = std::ranges::upper_bound(past_, time_of(event), {},
                                                    [](const Original& original) { return time_of(original.event); });
        past_.insert(place, {std::move(event), std::move(*lenders[i])});
    }
}

/// Drops what cannot bear on an event at `before` or later.
void Sifter::forget(double before) {
    while (!past_.empty() && time_of(past_.front().event) < before - std::max(reach_, context_s)) past_.pop_front();
}

double Sifter::settled(double complete_until) const {
    return std::floor((complete_until - reach_) / window_) * window_;
}

std::vector<Candidate> Sifter::close(double complete_until) {
    std::vector<Candidate> out;
    const double until = settled(complete_until);
    if (std::ranges::none_of(waiting_, [&](const Event& event) { return time_of(event) < until; })) return out;
    std::ranges::sort(waiting_, {}, sort_key);
    auto first = waiting_.begin();
    while (first != waiting_.end() && time_of(*first) < until) {
        const double start = std::floor(time_of(*first) / window_) * window_;
        const double end = std::max(start + window_, std::nextafter(time_of(*first), HUGE_VAL));
        forget(start);
        const auto next = std::ranges::lower_bound(first, waiting_.end(), end, {}, time_of);
        settle(
            {first, std::ranges::lower_bound(next, waiting_.end(), end + reach_, {}, time_of)},
            [&](const Event& event) { return time_of(event) < end; }, out);
        first = next;
    }
    waiting_.erase(waiting_.begin(), first);
    return out;
}

std::vector<Candidate> Sifter::judge(std::vector<Event> events, std::span<const Event> unfinished,
                                     double forget_before) {
    std::vector<Candidate> out;
    forget(forget_before);
    if (events.empty()) return out;
    for (const Event& event : unfinished) events.emplace_back(event).candidate.event = -1;
    std::ranges::sort(events, {}, sort_key);
    settle(events, [](const Event& event) { return event.candidate.event >= 0; }, out);
    return out;
}

}  // namespace hd
