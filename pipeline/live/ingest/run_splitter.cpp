#include "pipeline/live/ingest/run_splitter.hpp"

#include <algorithm>
#include <cmath>

namespace hd::ingest {
namespace {

/// Results go to the folder for at least this much data at a time.
constexpr double least_step_s = 1;

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
    std::ranges::copy(more, std::back_inserter(to));
}

template <class T, class Time>
std::vector<T> extract_before(std::vector<T>& items, double time_s, Time time_of) {
    const auto later = std::ranges::stable_partition(items, [&](double time) { return time < time_s; }, time_of);
    std::vector<T> earlier(std::make_move_iterator(items.begin()), std::make_move_iterator(later.begin()));
    items.erase(items.begin(), later.begin());
    return earlier;
}

/// The earliest and the latest of its hit and events.
std::pair<double, double> span_of(const Measurement& measurement) {
    std::pair span(measurement.hit.time, measurement.hit.time);
    for (const Event& event : measurement.events) {
        span = {std::min(span.first, event.candidate.time_s), std::max(span.second, event.candidate.time_s)};
    }
    return span;
}

}  // namespace

RunSplitter::RunSplitter(IngestFolder& folder, std::shared_ptr<const Observation> observation, std::int64_t first,
                         ResumePoint earlier, double part_s)
    : folder_(folder),
      observation_(std::move(observation)),
      part_samples_(8 * std::max<std::int64_t>(std::llround(part_s / observation_->header.tsamp / 8), 1)),
      discard_before_s_(earlier.sample > 0 ? observation_->seconds(earlier.sample) : -HUGE_VAL),
      last_id_(earlier.last_id),
      tallies_{{first}},
      part_start_{std::max(first, earlier.sample)},
      settled_(part_start_) {}

void RunSplitter::begin(const Extent& extent) {
    extent_ = extent;
    begun_ = true;
    search_.emplace(observation_->header, extent);
}

void RunSplitter::take(const Records& records) {
    const double tsamp = observation_->header.tsamp;
    append(held_.hits, records.hits);
    append(held_.masks, records.masks);
    append(held_.noise, records.noise);
    append(held_.groups, records.groups);
    for (const Candidate& candidate : records.candidates) held_.candidates.emplace_back(candidate).cutout = {};
    held_.open_masks = records.open_masks;
    for (const Measurement& measurement : records.measurements) measurements_.push_back({measurement});

    search_->add(records);
    const Summary& so_far = search_->summary();
    const std::int64_t read = records.end_sample;
    if (read == tallies_.back().sample && tallies_.size() > 1) tallies_.pop_back();
    tallies_.push_back({read, so_far.seconds_searched, so_far.seconds_searched * so_far.bandwidth_mhz});

    ended_ |= records.final_until == HUGE_VAL;
    // The last 8 samples are left to close(), so that the last part is never empty.
    const double final_sample = std::min(records.final_until / tsamp, static_cast<double>(read - 8));
    if (ended_ || final_sample <= 0) return;
    const std::int64_t sample = static_cast<std::int64_t>(final_sample) / 8 * 8;
    if (sample <= settled_.sample) {
        take_before(sample, std::min(observation_->seconds(sample), discard_before_s_), false);
    } else if (observation_->seconds(sample - settled_.sample) >= least_step_s) {
        rotate_before(sample);
        settle(sample, false, observation_->seconds(sample));
    }
}

ResumePoint RunSplitter::close() {
    const std::int64_t end = ended_ ? tallies_.back().sample : settled_.sample;
    if (end > part_start_.sample) {
        rotate_before(end);
        settle(end, true, ended_ ? HUGE_VAL : observation_->seconds(end));
    }
    return {settled_.sample, last_id_};
}

void RunSplitter::rotate_before(std::int64_t sample) {
    for (std::int64_t end = 0; (end = (part_start_.sample / part_samples_ + 1) * part_samples_) < sample;) {
        settle(end, true, observation_->seconds(end));
    }
}

/// Within a step of the search, what was masked is taken to be spread evenly.
RunSplitter::Tally RunSplitter::tally_at(std::int64_t sample) const {
    const auto after = std::ranges::lower_bound(tallies_, sample, {}, &Tally::sample);
    if (after->sample == sample) return *after;
    const Tally& before = *std::prev(after);
    const double share =
        static_cast<double>(sample - before.sample) / static_cast<double>(after->sample - before.sample);
    return {sample, std::lerp(before.searched_s, after->searched_s, share),
            std::lerp(before.mhz_s, after->mhz_s, share)};
}

Records RunSplitter::take_before(std::int64_t sample, double time_s, bool closing) {
    Records records{.noise = extract_before(held_.noise, time_s, &NoiseRecord::start_s),
                    .hits = extract_before(held_.hits, time_s, &Hit::time),
                    .hits_until = time_s,
                    .groups = extract_before(held_.groups, time_s, [](const Group& group) { return group.best.time; }),
                    .candidates = extract_before(held_.candidates, time_s, &Candidate::time_s)};
    // A measurement that straddles the end of a part goes into both.
    for (auto& [measurement, stored] : measurements_) {
        if (!stored && span_of(measurement).first < time_s) {
            records.measurements.push_back(measurement);
            stored = true;
        }
        stored = stored && !closing;
    }
    std::erase_if(measurements_, [&](const Held& held) { return span_of(held.measurement).second < time_s; });

    const auto give = [&](MaskedRegion region) {
        region.first_sample = std::max(region.first_sample, part_start_.sample);
        region.end_sample = std::min(region.end_sample, sample);
        if (region.first_sample < region.end_sample) records.masks.push_back(region);
    };
    for (const MaskedRegion& region : held_.masks) {
        if (closing || region.end_sample <= sample) give(region);
    }
    std::erase_if(held_.masks, [&](const MaskedRegion& region) { return region.end_sample <= sample; });
    if (closing) std::ranges::for_each(held_.open_masks, give);
    while (tallies_.size() > 1 && tallies_[1].sample <= std::min(sample, settled_.sample)) tallies_.pop_front();
    return records;
}

void RunSplitter::settle(std::int64_t sample, bool closing, double time_s) {
    if (!std::exchange(counting_, true)) {
        settled_ = part_start_ = tally_at(part_start_.sample);
        take_before(part_start_.sample, discard_before_s_, true);
    }
    const Tally before = std::exchange(settled_, tally_at(sample));
    const double seconds = observation_->seconds(sample - before.sample);
    const double searched_s = std::clamp(settled_.searched_s - before.searched_s, 0.0, seconds);
    totals_ = {totals_.searched_s + searched_s, totals_.masked_s + (seconds - searched_s)};
    Records records = take_before(sample, time_s, closing);
    for (Candidate& candidate : records.candidates) candidate.id = ++last_id_;
    part_hits_ += std::ssize(records.hits);
    extent_.first_sample = part_start_.sample;
    extent_.samples = sample - part_start_.sample;
    folder_.add(RunUpdate{observation_, extent_, std::move(records), summary(), closing});
    if (!closing) return;
    part_start_ = settled_;
    part_hits_ = 0;
    part_began_ = Clock::now();
}

Summary RunSplitter::summary() const {
    const Header& header = observation_->header;
    const double mhz_s = settled_.mhz_s - part_start_.mhz_s;
    Summary summary;
    summary.seconds_read = observation_->seconds(settled_.sample - part_start_.sample);
    summary.seconds_searched = std::clamp(settled_.searched_s - part_start_.searched_s, 0.0, summary.seconds_read);
    summary.bandwidth_mhz = summary.seconds_searched > 0 ? mhz_s / summary.seconds_searched : 0;
    summary.masked_share = std::max(1 - mhz_s / (summary.seconds_read * header.channel_mhz * header.channels()), 0.0);
    summary.hits = part_hits_;
    summary.bandpass = extent_.bandpass;
    summary.wall_s = std::chrono::duration<double>(Clock::now() - part_began_).count();
    return summary;
}

}  // namespace hd::ingest
