#include "pipeline/live/ingest/run_splitter.hpp"

#include <algorithm>
#include <cmath>

namespace hd::ingest {
namespace {

/// Of data, after which the folder is told how far the search has come even if it has found nothing.
constexpr double update_s = 1;

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
    to.insert(to.end(), more.begin(), more.end());
}

std::pair<double, double> instant(double time_s) { return {time_s, time_s}; }

/// The earliest and the latest of its hit and events.
std::pair<double, double> span_of(const Measurement& measurement) {
    std::pair span = instant(measurement.hit.time);
    for (const Event& event : measurement.events) {
        span = {std::min(span.first, event.candidate.time_s), std::max(span.second, event.candidate.time_s)};
    }
    return span;
}

void add_within(MaskedRegion region, std::int64_t first, std::int64_t end, std::vector<MaskedRegion>& regions) {
    region.first_sample = std::max(region.first_sample, first);
    region.end_sample = std::min(region.end_sample, end);
    if (region.first_sample < region.end_sample) regions.push_back(region);
}

void add_to(Exposure& sum, const Exposure& more) {
    sum = {sum.read + more.read, sum.spectra + more.spectra, sum.values + more.values};
}

}  // namespace

RunSplitter::RunSplitter(IngestFolder& folder, std::shared_ptr<const Observation> observation, Extent extent,
                         const ResumePoint& earlier, double run_s, double sweep_s)
    : folder_(folder),
      observation_(std::move(observation)),
      extent_(std::move(extent)),
      run_samples_(8 * std::max<std::int64_t>(std::llround(run_s / observation_->header.tsamp / 8), 1)),
      overlap_s_(sweep_s + 1),
      keep_from_s_(earlier.final_until_s - overlap_s_),
      first_(std::max(extent_.first_sample, earlier.sample)),
      read_(first_),
      sent_(first_),
      exposures_(1),
      final_until_s_(earlier.final_until_s),
      last_id_(earlier.last_id) {}

void RunSplitter::count_exposure(const Records& records) {
    std::vector<MaskedRegion> masks = records.masks;
    append(masks, records.open_masks);
    while (read_ < records.end_sample) {
        if (read_ > first_ && read_ % run_samples_ == 0) exposures_.emplace_back();
        const std::int64_t end = std::min(joint_after(read_), records.end_sample);
        Exposure step;
        step.add(masks, std::exchange(read_, end), end, observation_->header.channels());
        add_to(exposures_.back(), step);
        add_to(total_, step);
    }
}

Exposure RunSplitter::exposure_from(std::size_t run) const {
    Exposure sum;
    for (; run < exposures_.size(); ++run) add_to(sum, exposures_[run]);
    return sum;
}

void RunSplitter::share_out(Records records) {
    const std::int64_t joint = joint_after(first_);
    const double joint_s = observation_->seconds(joint);
    const auto share = [&](auto Records::* member, double overlap_s, const auto& span) {
        for (auto& item : records.*member) {
            const auto [from_s, to_s] = span(item);
            if (to_s >= joint_s - overlap_s) (later_.*member).push_back(item);
            if (from_s < joint_s + overlap_s && to_s >= keep_from_s_) (unsent_.*member).push_back(std::move(item));
        }
    };
    const std::int64_t before = std::ssize(unsent_.hits);
    share(&Records::hits, overlap_s_, [](const Hit& hit) { return instant(hit.time); });
    share(&Records::groups, overlap_s_, [](const Group& group) { return instant(group.best.time); });
    share(&Records::measurements, overlap_s_, span_of);
    share(&Records::noise, 0, [](const NoiseRecord& noise) { return instant(noise.start_s); });
    share(&Records::candidates, 0, [](const Candidate& candidate) { return instant(candidate.time_s); });
    hits_ += std::ssize(unsent_.hits) - before;
    for (const MaskedRegion& region : records.masks) {
        add_within(region, first_, joint, unsent_.masks);
        add_within(region, joint, endless, later_.masks);
    }
}

void RunSplitter::take(Records& records) {
    count_exposure(records);
    limit_.apply(records, observation_->seconds(records.end_sample));
    for (Candidate& candidate : records.early) candidate.cutout = {};
    for (Candidate& candidate : records.provisional) candidate.cutout = {};
    for (Candidate& candidate : records.candidates) {
        candidate.id = ++last_id_;
        candidate.cutout = {};  // its event has it
    }
    open_masks_ = std::move(records.open_masks);
    final_until_s_ = std::max(final_until_s_, records.final_until);
    append(unsent_.early, records.early);
    append(unsent_.provisional, records.provisional);
    append(unsent_.revised, records.revised);
    append(unsent_.withdrawn, records.withdrawn);
    unsent_.hits_until = records.hits_until;
    share_out({.masks = std::move(records.masks),
               .noise = std::move(records.noise),
               .hits = std::move(records.hits),
               .groups = std::move(records.groups),
               .measurements = std::move(records.measurements),
               .candidates = records.candidates});
    while (exposures_.size() > 1 && observation_->seconds(joint_after(first_)) <= final_until_s_) rotate();
    const bool urgent = !unsent_.early.empty() || !unsent_.provisional.empty() || !unsent_.candidates.empty() ||
                        !unsent_.withdrawn.empty();
    if (read_ > first_ && (urgent || observation_->seconds(read_ - sent_) >= update_s)) {
        send(state_of(first_, exposure_from(0)), false);
    }
}

RunState RunSplitter::state_of(std::int64_t first, const Exposure& exposure) const {
    RunState state{extent_, {}};
    state.extent.first_sample = first;
    state.extent.samples = exposure.read;
    exposure.describe(observation_->header, state.summary);
    state.summary.hits = first == first_ ? hits_ : 0;
    state.summary.device = extent_.device;
    state.summary.bandpass = extent_.bandpass;
    state.summary.wall_s = std::chrono::duration<double>(Clock::now() - began_).count();
    return state;
}

void RunSplitter::send(RunState state, bool last, std::optional<RunState> next) {
    const std::int64_t end = state.extent.first_sample + state.extent.samples;
    for (const MaskedRegion& region : open_masks_) {
        if (last) add_within(region, first_, end, unsent_.masks);
    }
    const double final_until_s = std::min(final_until_s_, observation_->seconds(std::min(end, joint_after(first_))));
    const std::int64_t last_id = last_id_ - std::ssize(later_.candidates);
    Records records = std::exchange(unsent_, {.hits_until = unsent_.hits_until});
    folder_.add(
        RunUpdate{observation_, std::move(state), std::move(records), final_until_s, last_id, last, std::move(next)});
    sent_ = read_;
}

void RunSplitter::rotate() {
    const std::int64_t joint = joint_after(first_);
    send(state_of(first_, exposures_.front()), true, state_of(joint, exposure_from(1)));
    exposures_.pop_front();
    first_ = joint;
    hits_ = 0;
    began_ = Clock::now();
    share_out(std::exchange(later_, {}));
}

ResumePoint RunSplitter::close() {
    while (exposures_.size() > 1) rotate();
    append(unsent_.candidates, std::exchange(later_.candidates, {}));
    if (read_ > first_) send(state_of(first_, exposures_.front()), true);
    return {read_, last_id_, read_ > 0 ? observation_->seconds(read_) : -HUGE_VAL};
}

}  // namespace hd::ingest
