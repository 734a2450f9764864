// The parts' stores become one, as if of a single search, which a replay or a report reads like any other.

#include <algorithm>
#include <cmath>
#include <map>

#include "pipeline/batch/survey/split.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/plan/band.hpp"
#include "pipeline/search/totals.hpp"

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

/// Copies what each part found between its seams.
class Stitcher {
public:
    Stitcher(Store& to, Sink& sink)
        : to_(to),
          sink_(sink),
          header_(to.origin().header),
          channels_(Band(header_, to.origin().extent.user_mask).coarse.size()) {}

    void add(const Store& from, double first_s, double end_s) {
        first_s_ = first_s;
        end_s_ = end_s;
        from.each_stretch(true, [&](const Records& records) { add_stretch(records); });
        Records found{.noise = from.noise(), .groups = from.groups()};
        std::erase_if(found.noise, [&](const NoiseRecord& record) { return !owns(record.start_s); });
        std::erase_if(found.groups, [&](const Group& group) { return !owns(group.best.time); });
        summary_.groups += std::ssize(found.groups);
        to_.add(found);
        add_candidates(from);
        const Summary own = from.summary();
        if (summary_.bandpass.empty() && own.seconds_searched > 0) summary_.bandpass = own.bandpass;
        has_background_ = has_background_ || own.background.seconds > 0;
        std::vector<Candidate>& background = summary_.background.candidates;
        for (const Candidate& candidate : own.background.candidates) {
            if (!owns(candidate.time_s)) continue;
            background.push_back(candidate);
            background.back().id = std::ssize(background);
        }
    }

    Summary finish() {
        Exposure exposure;
        exposure.add(masks_, 0, header_.samples, header_.channels());
        exposure.describe(header_, summary_);
        if (has_background_) summary_.background.seconds = summary_.seconds_searched;
        return summary_;
    }

private:
    [[nodiscard]] bool owns(double time_s) const { return time_s >= first_s_ && time_s < end_s_; }

    [[nodiscard]] std::int64_t sample_at(double time_s) const {
        return static_cast<std::int64_t>(std::clamp(time_s / header_.tsamp, 0.0, static_cast<double>(header_.samples)));
    }

    void add_stretch(const Records& records) {
        Records own{.hits = records.hits, .hits_until = std::clamp(records.hits_until, first_s_, end_s_)};
        std::erase_if(own.hits, [&](const Hit& hit) { return !owns(hit.time); });
        for (MaskedRegion region : records.masks) {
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
            if (!owns(measurement.hit.time) && std::ranges::none_of(measurement.events, is_needed)) continue;
            for (Event& event : measurement.events) {
                from.fill(event, channels_);
                numbers[event.candidate.event] = ++events_;
                event.candidate.event = events_;
            }
            Records entry;
            entry.measurements.push_back(std::move(measurement));
            to_.add(entry);
        }
        for (Candidate& candidate : candidates) {
            candidate.event = numbers[candidate.event];
            candidate.id = summary_.accepted + summary_.rejected + 1;
            publish(candidate, to_, sink_, summary_);
        }
    }

    Store& to_;
    Sink& sink_;
    const Header& header_;
    std::size_t channels_;  ///< coarse ones, in a footprint
    Summary summary_;
    std::vector<MaskedRegion> masks_;
    std::int64_t events_ = 0;
    bool has_background_ = false;
    double first_s_ = 0, end_s_ = 0;  ///< of the part at hand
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
