#include "pipeline/search/score/background.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/base/statistics.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/input/files/relabelled.hpp"
#include "pipeline/search/measure/constants.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {
namespace {

/// Keeps the accepted candidates, and passes all on to `next` if there is one.
class Accepted final : public Sink {
public:
    explicit Accepted(Sink* next) : next_(next) {}

    void begin(const Extent& extent) override {
        if (next_ != nullptr) next_->begin(extent);
    }
    void take(const Records& records) override {
        if (next_ != nullptr) next_->take(records);
        for (const Candidate& candidate : records.candidates) {
            if (candidate.reason.empty()) candidates.emplace_back(candidate).cutout = {};
        }
    }

    std::vector<Candidate> candidates;  ///< in time order

private:
    Sink* next_;
};

/// The coarse channels of a candidate's band.
Interval channels_of(const Candidate& candidate, const Band& band) {
    const double top = band.freq_mhz.front();
    const auto [first, end] = band.coarse_between(band.delay.front() + delay_per_dm(candidate.freq_high_mhz, top),
                                                  band.delay.front() + delay_per_dm(candidate.freq_low_mhz, top));
    return {first, end};
}

/// The S/N that a pulse may lend to a candidate of the background whose track crosses it. A pulse reaches beyond its
/// band and its width, so it is taken to fill all the channels, with wide wings.
float lent_snr(const Candidate& pulse, const Candidate& reversed, const Band& band) {
    const Interval own = channels_of(reversed, band);
    const int first = band.coarse[own.first].first;
    const int end = band.coarse[own.end - 1].end;
    const double pulse_sigma = pulse.width_s / boxcar_sigmas;
    const double sigma = reversed.width_s / boxcar_sigmas;
    const double variance = wing_variance * square(pulse_sigma) + square(sigma);
    double overlap = 0;
    for (int row = first; row < end; ++row) {
        const double gap = pulse.time_s + pulse.dm * band.delay[band.rows() - 1 - row] - reversed.time_s -
                           reversed.dm * band.delay[row];
        if (square(gap) < 100 * variance) overlap += std::exp(-square(gap) / (2 * variance));
    }
    const double likeness = std::sqrt(2 * pulse_sigma * sigma / (square(pulse_sigma) + square(sigma)));
    const double pulse_rows = channels_of(pulse, band).size() * band.per_coarse;
    return static_cast<float>(pulse.snr * likeness * overlap / std::sqrt(pulse_rows * (end - first)));
}

/// A false candidate of the search is not among the `pulses`, or it would hide its like in the background.
void remove_reflections(std::vector<Candidate>& background, std::vector<Candidate> pulses, const Band& band) {
    std::erase_if(pulses, [](const Candidate& pulse) { return !(pulse.features.score > 0.5F); });
    const auto length_s = [&](const Candidate& c) { return c.dm * band.delay.back() + loud_sigmas * c.width_s; };
    double longest_s = 0;
    for (const Candidate& pulse : pulses) longest_s = std::max(longest_s, length_s(pulse));
    std::erase_if(background, [&](const Candidate& reversed) {
        const double reach_s = longest_s + length_s(reversed);
        float lent = 0;
        for (auto pulse = std::ranges::lower_bound(pulses, reversed.time_s - reach_s, {}, &Candidate::time_s);
             pulse != pulses.end() && pulse->time_s < reversed.time_s + reach_s; ++pulse) {
            lent += lent_snr(*pulse, reversed, band);
        }
        return lent > reversed.snr / loud_sigmas;
    });
}

}  // namespace

Summary search_with_background(const Source& source, std::span<const MaskedRegion> mask, Sink& sink,
                               const ScoreModel& model, const SearchOnce& search) {
    Header header = source.header();
    if (header.samples == endless) {
        throw ConfigError(header.file + ": --background searches the data twice, and a stream can be read only once. " +
                          "Leave it out, or search a recording.");
    }
    Accepted pulses(&sink);
    Summary summary = search(source, mask, pulses);
    const Band band(header, mask);
    if (summary.seconds_searched == 0) return summary;
    if (band.rows() < 2 || header.removed_dm != 0) {
        spdlog::warn("{} has no sweeps to reverse, so it gets no background.", header.file);
        return summary;
    }

    // Only the channels that are searched change places, so the trials are the same.
    for (int row = 0; row < band.rows(); ++row)
        header.freq_mhz[band.channel[row]] = band.freq_mhz[band.rows() - 1 - row];
    Accepted reversed(nullptr);
    double seconds = 0;
    {
        const Stopwatch stopwatch(seconds);
        summary.background.seconds = search(Relabelled(source, header), mask, reversed).seconds_searched;
        remove_reflections(reversed.candidates, std::move(pulses.candidates), band);
    }
    for (Candidate& candidate : reversed.candidates) {
        const Interval own = channels_of(candidate, band);
        candidate.freq_low_mhz =
            static_cast<float>(band.freq_mhz[band.rows() - 1 - band.coarse[own.first].first] - band.channel_mhz / 2);
        candidate.freq_high_mhz =
            static_cast<float>(band.freq_mhz[band.rows() - band.coarse[own.end - 1].end] + band.channel_mhz / 2);
        candidate.features.score = model.score(candidate);
    }
    summary.background.candidates = std::move(reversed.candidates);
    summary.stage_s.emplace_back("background", seconds);
    return summary;
}

void FalseAlarms::add(const Background& background) {
    seconds_ += background.seconds;
    for (const Candidate& candidate : background.candidates) {
        if (candidate.reason.empty() && candidate.features.score >= 0)
            ranks_.emplace_back(candidate.features.score, candidate.snr);
    }
    sorted_ = false;
}

void FalseAlarms::rate(Candidate& candidate) const {
    if (seconds_ <= 0 || !candidate.reason.empty() || std::isnan(candidate.features.score)) return;
    if (!std::exchange(sorted_, true)) std::ranges::sort(ranks_);
    const auto rivals =
        ranks_.end() - std::ranges::lower_bound(ranks_, std::pair(candidate.features.score, candidate.snr));
    candidate.false_per_hour = static_cast<float>(static_cast<double>(rivals + 1) * 3600 / seconds_);
    candidate.false_is_limit = rivals == 0;
}

std::string false_rate_text(const Candidate& candidate) {
    const float rate = candidate.false_per_hour;
    if (std::isnan(rate)) return "-";
    return (candidate.false_is_limit ? "<" : "") +
           (rate < 10 ? fmt::format("{:.2g}", rate) : fmt::format("{:.0f}", rate));
}

}  // namespace hd
