#include "pipeline/search/alerter.hpp"

#include <algorithm>
#include <cmath>

#include "hd/label.hpp"
#include "pipeline/search/back.hpp"

namespace hd {
namespace {

/// The most groups measured for each second of data, and the most witnesses for each verdict. Whatever these leave out
/// is announced later, by the final search.
constexpr double groups_per_second = 300;
constexpr std::size_t most_witnesses = 12;
/// s for which a hit is kept after its turn, so that its group's later members are known as such.
constexpr double memory_s = 0.3;

/// Hasty cleaning can leave the edge of a burst that it masked. The final search is to judge what looks like one.
bool may_be_remnant(const Features& features) { return features.peak_share > 0.5F && features.masked_share > 0.15F; }

void keep_best(std::vector<Group>& groups, std::size_t most) {
    std::ranges::sort(groups, std::greater(), [](const Group& group) { return group.best.snr; });
    groups.resize(std::min(groups.size(), most));
}

}  // namespace

Alerter::Alerter(const Plan& plan, const Stretch& stretch, Gauge gauge, Sink& sink)
    : plan_(plan),
      start_s_(static_cast<double>(stretch.first) * plan.tsamp),
      gauge_(std::move(gauge)),
      sink_(sink),
      sifter_(make_sifter(plan, stretch.first)) {}

Alerter::Choice Alerter::choose(double until) {
    // A brighter neighbour may end a width or two later.
    const auto turn = [&](const Hit& hit) {
        return plan_.sweep_end(hit.time, hit.dm) + std::min(2.0 * hit.width, wait_s);
    };
    const auto is_due = [&](const Hit& hit) { return turn(hit) >= chosen_until_ && turn(hit) < until; };
    Choice choice;
    if (std::ranges::any_of(hits_, is_due)) {
        const std::vector<std::int32_t> labels = label(hits_, plan_.tolerances(), Labelling::snr, Device::cpu());
        std::vector<std::int64_t> members(hits_.size());
        for (const std::int32_t best : labels) ++members[best];
        for (std::size_t i = 0; i < hits_.size(); ++i) {
            if (members[i] == 0 || turn(hits_[i]) < chosen_until_) continue;
            (is_due(hits_[i]) ? choice.due : choice.early).push_back({hits_[i], members[i]});
        }
        keep_best(choice.due,
                  static_cast<std::size_t>(groups_per_second * std::clamp(until - chosen_until_, 0.1, 10.0)));
        keep_best(choice.early, most_witnesses);
    }
    chosen_until_ = until;
    std::erase_if(hits_, [&](const Hit& hit) { return turn(hit) < until - memory_s; });
    return choice;
}

/// A fit may move far from its hit, so it is the fit's sweep that tells whether an event is whole.
void Alerter::measure(std::span<const Group> groups, double now, std::vector<Event>& events) {
    for (Measurement& measurement : gauge_.measure(groups)) {
        for (Event& event : measurement.events) {
            const Candidate& fit = event.candidate;
            event.witness = plan_.sweep_end(fit.time_s, fit.dm) + fit.width_s / 2 > now;
            events.push_back(std::move(event));
        }
    }
}

void Alerter::take(const Progress& progress) {
    gauge_.add(progress);
    sifter_.add_impulses(progress.masks.impulses);
    std::ranges::copy_if(progress.hits, std::back_inserter(hits_),
                         [](const Hit& hit) { return Plan::alerts_at(hit.width); });
    const Choice choice = choose(progress.narrow_until);
    const double now =
        std::isinf(progress.narrow_until) ? HUGE_VAL : static_cast<double>(progress.masks.end) * plan_.tsamp;
    std::vector<Event> events;
    measure(choice.due, now, events);
    if (std::ranges::any_of(events, [](const Event& event) { return !event.witness; })) {
        measure(choice.early, now, events);
    }
    for (Candidate& candidate : sifter_.hurry(std::move(events), progress.narrow_until)) {
        if (!candidate.reason.empty() || may_be_remnant(candidate.features)) continue;
        shift(candidate, start_s_);
        sink_.alert(candidate);
    }
    gauge_.forget(progress.narrow_until - wait_s);
}

}  // namespace hd
