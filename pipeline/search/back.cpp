#include "pipeline/search/back.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/base/time/stopwatch.hpp"

namespace hd {

Grouping::Grouping(const Plan& plan, Device device)
    : band_(plan.band),
      grouper_(parse_group_method(plan.settings.group), plan.tolerances(), device, plan.group_limits()) {
    const GroupMethod method = parse_group_method(plan.settings.group);
    if (method == GroupMethod::min_label || method == GroupMethod::dbscan) sub_bands_ = grouper_;
}

void Grouping::add(std::span<const Hit> hits) {
    if (!sub_bands_) return grouper_.add(hits);
    const auto top = static_cast<float>(band_.edge(0));
    const auto bottom = static_cast<float>(band_.edge(band_.rows()));
    std::vector<Hit> full;
    std::vector<Hit> rest;
    for (const Hit& hit : hits) (hit.delay_top <= top && hit.delay_bottom >= bottom ? full : rest).push_back(hit);
    grouper_.add(full);
    sub_bands_->add(rest);
}

std::vector<Group> Grouping::close(double complete_until) {
    std::vector<Group> groups = grouper_.close(complete_until);
    if (sub_bands_) std::ranges::copy(sub_bands_->close(complete_until), std::back_inserter(groups));
    return groups;
}

Sifter make_sifter(const Plan& plan, std::int64_t first_sample) {
    return {plan.band,
            {plan.sweep(plan.settings.dm_max), plan.group_limits().width_max, plan.tells_dm() ? Plan::local_dm : -1,
             plan.settings.dm_min, static_cast<double>(first_sample) * plan.tsamp}};
}

void shift(Candidate& candidate, double start_s) {
    candidate.time_s += start_s;
    candidate.cutout.first_s += start_s;
}

void publish(Candidate& candidate, double start_s, Summary& summary) {
    shift(candidate, start_s);
    ++(candidate.reason.empty() ? summary.accepted : summary.rejected);
    candidate.id = summary.accepted + summary.rejected;
}

Back::Back(const Plan& plan, const Stretch& stretch, Device device, Gauge gauge, std::vector<float> bandpass,
           Sink& sink, Journal* journal)
    : plan_(plan),
      stretch_(stretch),
      gauge_(std::move(gauge)),
      sink_(sink),
      journal_(journal),
      ledger_(plan, stretch),
      grouper_(plan, device),
      triage_(plan),
      sifter_(make_sifter(plan, stretch.first)) {
    summary_.device = describe(device);
    summary_.bandpass = std::move(bandpass);
}

void Back::measure(double due, Entry& entry) {
    const Stopwatch stopwatch(measure_s_);
    std::vector<Event> events;
    entry.measurements = gauge_.measure(triage_.close(due, events));
    for (Measurement& measurement : entry.measurements) {
        for (Event& event : measurement.events) {
            event.candidate.event = ++events_;
            events.push_back(event);
        }
    }
    sifter_.add(std::move(events));
}

void Back::take(Progress progress) {
    Entry entry{.complete_until = progress.complete_until, .hits = std::move(progress.hits)};
    summary_.hits += std::ssize(entry.hits);
    entry.masks = ledger_.add(progress.masks);
    if (!entry.masks.empty()) sink_.masked(entry.masks);
    gauge_.add(progress);
    entry.impulses = progress.masks.impulses;
    sifter_.add_impulses(entry.impulses);
    {
        const Stopwatch stopwatch(group_s_);
        grouper_.add(entry.hits);
        entry.groups = grouper_.close(entry.complete_until);
        summary_.groups += std::ssize(entry.groups);
        triage_.add(entry.groups);
    }
    const double due = entry.complete_until - gauge_.measurer().ahead();
    measure(due, entry);

    const Stopwatch stopwatch(sift_s_);
    const double measured_until = due - Triage::window_s(plan_);
    const double events_until = measured_until - gauge_.measurer().reach();
    entry.candidates = sifter_.close(events_until);
    entry.final_until = sifter_.settled(events_until);
    for (Candidate& candidate : entry.candidates) {
        publish(candidate, static_cast<double>(stretch_.first) * plan_.tsamp, summary_);
        sink_.candidate(candidate);
    }
    gauge_.forget(measured_until);
    const std::int64_t done = std::min(progress.masks.end, stretch_.samples);
    ledger_.sum_up(done, summary_);
    if (stretch_.source->header().samples == endless) entry.open_masks = ledger_.open(done);
    if (journal_ != nullptr) journal_->add(std::move(entry), summary_);
    sink_.progress(done, stretch_.samples);
}

Summary Back::finish() {
    Entry entry{.complete_until = HUGE_VAL, .masks = ledger_.open(stretch_.samples), .final_until = HUGE_VAL};
    if (!entry.masks.empty()) sink_.masked(entry.masks);
    if (journal_ != nullptr) journal_->add(std::move(entry), summary_);
    summary_.stage_s = {{"group", group_s_}, {"measure", measure_s_}, {"sift", sift_s_}};
    return summary_;
}

}  // namespace hd
