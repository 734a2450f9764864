// The parts' stores become one, as if of a single search, which a replay or a report reads like any other.

#include <algorithm>
#include <cmath>
#include <map>

#include "pipeline/batch/survey/split.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/back.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// How far a seam may move to keep clear of candidates.
constexpr double seam_play_s = 2;

/// The middle of the longest time near `wanted_s` in which neither part has a candidate. The two may differ a little
/// in a candidate's time, but not by so much that it is on both sides of this, or on neither.
double find_seam(const Store& earlier, const Store& later, double wanted_s) {
    std::vector<double> times{wanted_s - seam_play_s, wanted_s + seam_play_s};
    for (const Store* store : {&earlier, &later}) {
        for (const Candidate& candidate : store->candidates()) {
            if (std::abs(candidate.time_s - wanted_s) < seam_play_s) times.push_back(candidate.time_s);
        }
    }
    std::ranges::sort(times);
    std::size_t best = 1;
    for (std::size_t i = 2; i < times.size(); ++i) {
        if (times[i] - times[i - 1] > times[best] - times[best - 1]) best = i;
    }
    return (times[best] + times[best - 1]) / 2;
}

/// Sets the time and bandwidth searched from all the masks, which may overlap.
void count_searched(std::span<const MaskedRegion> masks, const Header& header, Summary& summary) {
    struct Edge {
        std::int64_t sample;
        int step;
        const MaskedRegion* region;
    };
    std::vector<Edge> edges;
    for (const MaskedRegion& region : masks) {
        edges.push_back({region.first_sample, 1, &region});
        edges.push_back({region.end_sample, -1, &region});
    }
    const MaskedRegion nothing;
    edges.push_back({header.samples, 0, &nothing});
    std::ranges::stable_sort(edges, {}, &Edge::sample);
    std::vector<int> layers(header.channels());
    std::int64_t clear = header.channels();
    std::int64_t samples = 0;
    std::int64_t values = 0;
    std::int64_t position = 0;
    for (const auto& [sample, step, region] : edges) {
        samples += clear > 0 ? sample - position : 0;
        values += clear * (sample - position);
        position = sample;
        for (int c = region->first_channel; c < region->end_channel; ++c) {
            clear -= layers[c] == 0 ? 1 : 0;
            layers[c] += step;
            clear += layers[c] == 0 ? 1 : 0;
        }
    }
    summary.seconds_read = header.seconds();
    summary.seconds_searched = static_cast<double>(samples) * header.tsamp;
    summary.bandwidth_mhz =
        header.channel_mhz * static_cast<double>(values) / static_cast<double>(std::max<std::int64_t>(samples, 1));
    summary.masked_share = 1 - static_cast<double>(values) / static_cast<double>(header.samples) / header.channels();
}

/// Copies what each part found between its seams.
class Stitcher {
public:
    Stitcher(Store& to, Sink& sink)
        : to_(to),
          sink_(sink),
          header_(to.origin().header),
          groups_(Band(header_, to.origin().extent.user_mask).groups.size()) {}

    void add(const Store& from, double first_s, double end_s) {
        first_s_ = first_s;
        end_s_ = end_s;
        shift_s_ = static_cast<double>(from.origin().extent.first_sample) * header_.tsamp;
        from.each_stretch(true, [&](const Entry& entry) { add_stretch(entry); });
        Entry found;
        for (Group group : from.groups()) {
            group.best.time += shift_s_;
            if (owns(group.best.time)) found.groups.push_back(group);
        }
        summary_.groups += std::ssize(found.groups);
        to_.add(found);
        add_candidates(from);
        const Summary own = from.summary();
        if (summary_.bandpass.empty() && own.seconds_searched > 0) summary_.bandpass = own.bandpass;
    }

    Summary finish() {
        count_searched(masks_, header_, summary_);
        return summary_;
    }

private:
    [[nodiscard]] bool owns(double time_s) const { return time_s >= first_s_ && time_s < end_s_; }

    [[nodiscard]] std::int64_t sample_at(double time_s) const {
        return static_cast<std::int64_t>(std::clamp(time_s / header_.tsamp, 0.0, static_cast<double>(header_.samples)));
    }

    void add_stretch(const Entry& entry) {
        Entry own{.complete_until = std::clamp(entry.complete_until + shift_s_, first_s_, end_s_)};
        for (Hit hit : entry.hits) {
            hit.time += shift_s_;
            if (owns(hit.time)) own.hits.push_back(hit);
        }
        for (const double time_s : entry.impulses) {
            if (owns(time_s + shift_s_)) own.impulses.push_back(time_s + shift_s_);
        }
        for (MaskedRegion region : entry.masks) {
            region.first_sample = std::max(region.first_sample, sample_at(first_s_));
            region.end_sample = std::min(region.end_sample, sample_at(end_s_));
            if (region.first_sample < region.end_sample) own.masks.push_back(region);
        }
        summary_.hits += std::ssize(own.hits);
        masks_.insert(masks_.end(), own.masks.begin(), own.masks.end());
        sink_.masked(own.masks);
        to_.add(own);
    }

    void add_candidates(const Store& from) {
        std::vector<Candidate> candidates = from.candidates();
        std::erase_if(candidates, [&](const Candidate& candidate) { return !owns(candidate.time_s); });
        std::map<std::int64_t, std::int64_t> numbers;  // of the candidates' events, in the part and in the whole
        for (const Candidate& candidate : candidates) numbers[candidate.event] = 0;
        const auto is_needed = [&](const Event& event) { return numbers.contains(event.candidate.event); };
        for (auto& [hit, measurement] : from.measurements()) {
            measurement.hit.time += shift_s_;
            if (!owns(measurement.hit.time) && std::ranges::none_of(measurement.events, is_needed)) continue;
            for (Event& event : measurement.events) {
                from.fill(event, groups_);
                event.candidate.time_s += shift_s_;
                event.candidate.cutout.first_s += shift_s_;
                numbers[event.candidate.event] = ++events_;
                event.candidate.event = events_;
            }
            Entry entry;
            entry.measurements.push_back(std::move(measurement));
            to_.add(entry);
        }
        for (Candidate& candidate : candidates) {
            candidate.event = numbers[candidate.event];
            publish(candidate, 0, summary_);
            to_.add(candidate);
            sink_.candidate(candidate);
        }
    }

    Store& to_;
    Sink& sink_;
    const Header& header_;
    std::size_t groups_;  ///< of channels, in a footprint
    Summary summary_;
    std::vector<MaskedRegion> masks_;
    std::int64_t events_ = 0;
    double first_s_ = 0, end_s_ = 0, shift_s_ = 0;  ///< of the part at hand
};

}  // namespace

void stitch(std::span<const Part> parts, std::span<const fs::path> folders, const Provenance& provenance,
            const Slot& slot) {
    auto part = std::make_unique<Store>(folders.front() / store_name);
    Origin origin = part->origin();
    origin.searched = provenance.settings;
    origin.extent.samples = origin.header.samples;
    Results results(slot, origin.header, provenance);
    auto whole = std::make_unique<Store>(results.folder().draft(store_name), origin);
    Stitcher stitcher(*whole, results);
    double first_s = -HUGE_VAL;
    for (std::size_t i = 1; i <= parts.size(); ++i) {
        auto next = i < parts.size() ? std::make_unique<Store>(folders[i] / store_name) : nullptr;
        const double end_s = next ? find_seam(*part, *next, parts[i].own_s) : HUGE_VAL;
        stitcher.add(*part, first_s, end_s);
        results.progress(static_cast<std::int64_t>(i), std::ssize(parts));
        first_s = end_s;
        part = std::move(next);
    }
    Summary summary = stitcher.finish();
    if (summary.seconds_searched == 0)
        input::refuse(origin.header.file,
                      "all its parts are masked throughout. Check it with hodr info, and any --mask.");
    for (const fs::path& folder : folders) add_costs(folder, summary);
    results.conclude(std::move(summary));
    results.commit(std::move(whole), true);
}

}  // namespace hd
