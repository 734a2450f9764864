#include "pipeline/search/candidate_finder.hpp"

#include <algorithm>

#include "kernels/group/coincide.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {
namespace {

/// The most groups of one scale that are measured ahead of their turn in one step, so that a storm cannot hold up the
/// search.
constexpr std::size_t most_ahead = 4;
/// A wide pulse is measured so many seconds and widths after its sweep, unless its turn has come. A narrow pulse, which
/// also has wide hits, has been announced by then.
constexpr double wide_wait_s = 0.35;
constexpr double wide_wait_widths = 2;

/// The built-in weights take what is not dispersed for interference, which it need not be in dedispersed data.
ScoreModel model_for(const Plan& plan) {
    return rules_of(plan).tells_dm || !plan.settings.weights.empty() ? ScoreModel::load(plan.settings.weights)
                                                                     : ScoreModel();
}

}  // namespace

CandidateFinder::CandidateFinder(const Plan& plan, bool live, Measure measure)
    : plan_(plan),
      measure_(std::move(measure)),
      triage_(plan),
      upper_band_(plan, [&plan](const Hit& hit) { return arrival(hit) + plan.settings.group_time * hit.width; }),
      wide_(plan, [&plan](const Hit& hit) { return plan.sweep_end(hit.time, hit.dm); }),
      sifter_(plan.band, rules_of(plan)),
      model_(model_for(plan)) {
    if (live) provisional_.emplace(plan);
}

void CandidateFinder::take(std::span<const double> due, Records& records) {
    std::vector<Event> events;
    std::vector<Group> crowded;
    {
        const Stopwatch stopwatch(measure_s);
        triage_.add(records.groups);
        events = measure_(triage_.close(due, crowded), records);
    }
    const Stopwatch stopwatch(sift_s);
    std::vector<Event> fresh = provisional_ ? events : std::vector<Event>();
    for (const Group& group : crowded) {
        Event& event = events.emplace_back(unmeasured(plan_.band, group, 0));
        event.footprint.clear();
        event.candidate.reason = "crowded";
    }
    sifter_.add(std::move(events));

    double events_until = HUGE_VAL;
    for (int scale = 0; scale < plan_.scales(); ++scale) {
        events_until = std::min(events_until, due[scale] - Triage::window_s - Measurer::reach(plan_, scale));
    }
    records.candidates = sifter_.close(events_until);
    records.final_until = sifter_.settled(events_until);
    for (Candidate& candidate : records.candidates) candidate.id = ++count_;
    if (provisional_) provisional_->add(std::move(fresh), due.front(), records);
    for (std::vector<Candidate>* list :
         {&records.candidates, &records.provisional, &records.revised, &records.withdrawn}) {
        for (Candidate& candidate : *list) candidate.features.score = model_.score(candidate);
    }
}

void CandidateFinder::take_ahead(std::span<const Dedisperser::Progress> progress, std::span<const Hit> previews,
                                 const MeasureUntil& measure, Records& records) {
    if (!provisional_) return;
    const Stopwatch stopwatch(measure_s);
    for (const Hit& hit : records.hits) {
        if (is_early_hit(plan_, hit)) upper_band_.add(hit);
        if (plan_.level_of(hit.width) >= plan_.top_of(0)) wide_.add(hit);
    }
    const double come_s = static_cast<double>(records.end_sample) * plan_.tsamp;
    std::vector<double> listed;
    std::vector<double> overdue;
    for (int scale = 0; scale < plan_.scales(); ++scale) {
        listed.push_back(progress[scale].hits_until);
        const double wait_s = wide_wait_s + wide_wait_widths * plan_.boxcar_s(plan_.top_of(scale));
        overdue.push_back(std::min(come_s - wait_s, progress[scale].previews_until));
    }
    const std::vector<Group> upper = upper_band_.close(listed);
    std::vector<Group> wide = wide_.close(overdue, previews);
    std::erase_if(wide, [&](const Group& group) {
        return plan_.level_of(group.best.width) <= plan_.top_of(0) || triage_.has_closed(group.best);
    });
    for (int scale = 0; scale < plan_.scales(); ++scale) {
        const auto events_of = [&](std::span<const Group> groups, double now, bool early) {
            std::vector<Group> chosen;
            for (const Group& group : groups) {
                const bool in_scale = plan_.scale_of(plan_.level_of(group.best.width)) == scale;
                if (in_scale && chosen.size() < most_ahead && !provisional_->is_announced(group.best, early))
                    chosen.push_back(group);
            }
            std::vector<Event> events;
            for (Measurement& measurement : measure(chosen, now))
                std::ranges::move(measurement.events, std::back_inserter(events));
            return events;
        };
        const double cleaned = progress[scale].cleaned_until;
        const double previewed = progress[scale].previewed_until;
        if (auto events = events_of(upper, cleaned, true); !events.empty())
            provisional_->add_early(std::move(events), cleaned, records);
        provisional_->add_wide(events_of(wide, previewed, false), previewed, records);
    }
    for (std::vector<Candidate>* list : {&records.early, &records.provisional}) {
        for (Candidate& candidate : *list) candidate.features.score = model_.score(candidate);
    }
}

}  // namespace hd
