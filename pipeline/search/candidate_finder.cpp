#include "pipeline/search/candidate_finder.hpp"

#include <algorithm>

#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {
namespace {

/// The most groups of one scale that are measured early in one step, so that a storm cannot hold up the search.
constexpr std::size_t most_early = 4;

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
      upper_band_(plan),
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
    for (std::vector<Candidate>* list : {&records.candidates, &records.provisional, &records.withdrawn}) {
        for (Candidate& candidate : *list) candidate.features.score = model_.score(candidate);
    }
}

void CandidateFinder::take_early(std::span<const Dedisperser::Progress> progress, const MeasureUntil& measure,
                                 Records& records) {
    if (!provisional_) return;
    const Stopwatch stopwatch(measure_s);
    upper_band_.add(records.hits);
    std::vector<double> complete_until;
    for (const Dedisperser::Progress& scale : progress) complete_until.push_back(scale.hits_until);
    const std::vector<Group> groups = upper_band_.close(complete_until);
    for (int scale = 0; scale < plan_.scales() && !groups.empty(); ++scale) {
        std::vector<Group> chosen;
        for (const Group& group : groups) {
            const bool in_scale = plan_.scale_of(plan_.level_of(group.best.width)) == scale;
            if (in_scale && chosen.size() < most_early && !provisional_->is_announced(group.best))
                chosen.push_back(group);
        }
        if (chosen.empty()) continue;
        const double now = progress[scale].cleaned_until;
        std::vector<Event> events;
        for (Measurement& measurement : measure(chosen, now))
            std::ranges::move(measurement.events, std::back_inserter(events));
        provisional_->add_early(std::move(events), now, records);
    }
    for (Candidate& candidate : records.early) candidate.features.score = model_.score(candidate);
}

}  // namespace hd
