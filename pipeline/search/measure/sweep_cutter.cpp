#include "pipeline/search/measure/sweep_cutter.hpp"

#include <algorithm>

#include "pipeline/search/measure/measurer.hpp"

namespace hd {
namespace {

constexpr int sweep_bands = 32;
constexpr int sweep_bins = 96;
/// A sweep that takes more than this at the coarsest level loses its start.
constexpr int most_sweep_bins = 4 * sweep_bins;
/// Of the pictures that are cut at a time.
constexpr std::int64_t most_sweep_cells = 1 << 19;

DynamicSpectrum spectrum_of(const Frame& frame, std::span<const kernels::CutSums> sums) {
    const int step = kernels::divide_up(frame.bins, sweep_bins);
    DynamicSpectrum out{frame.rows(), frame.bins / step, frame.time_of(0), step * frame.bin_s, {}};
    for (std::size_t row = 0; std::cmp_less(row, out.bands); ++row) {
        for (std::size_t i = 0; std::cmp_less(i, out.bins); ++i) {
            Picture::Sum sum;
            for (const kernels::CutSums& bin : sums.subspan(row * frame.bins + i * step, step))
                sum = {sum.value + bin.plain, sum.weight + bin.count};
            out.values.push_back(sum.snr() / (kernels::channel_sigma * (1 << kernels::offset_bits)));
        }
    }
    return out;
}

/// It spans the sweep through the event's band and half as much again, within what a measurement may read.
Frame frame_for(const Plan& plan, const Candidate& event, const Hit& hit, const Stretch& stretch) {
    const Band& band = plan.band;
    const auto arrival = [&](double mhz) {
        return event.time_s + event.dm * (band.delay.front() + delay_per_dm(mhz, band.freq_mhz.front()));
    };
    const auto [early, late] = std::minmax({arrival(event.freq_high_mhz), arrival(event.freq_low_mhz)});
    const double margin = (late - early) / 4 + kernels::tile_samples * event.width_s;
    const double sweep_end = plan.sweep_end(hit.time, hit.dm);
    const double end_s = std::min(late + margin, sweep_end + Measurer::ahead(hit.width));

    int level = plan.level_of(hit.width);
    while (level + 1 < plan.fast_levels() && plan.uses(level + 1) &&
           end_s - (early - margin) > sweep_bins * plan.levels[level].sample_s) {
        ++level;
    }
    const double bin_s = plan.levels[level].sample_s;
    const auto sample = [&](double time) { return static_cast<std::int64_t>(std::floor(time / bin_s)); };
    const std::int64_t end = std::min(sample(end_s), stretch.end >> level);
    const Measurer::History kept = Measurer::history(plan, level);
    const std::int64_t oldest = sample(sweep_end) - kept.samples;
    const std::int64_t first =
        std::max({sample(early - margin), stretch.first >> level, end - most_sweep_bins, oldest});
    return {.level = level,
            .bin_s = bin_s,
            .first = first,
            .bins = static_cast<int>(std::max<std::int64_t>(end - first, 0)),
            .valid_first = first,
            .valid_end = end,
            .oldest = oldest,
            .kept_slope = kept.slope,
            .end_channel = band.coarse_count(),
            .per = kernels::divide_up(band.coarse_count(), sweep_bands),
            .projects = false,
            .weighs = false};
}

}  // namespace

void cut_sweeps(const Plan& plan, std::span<Measurement> measurements, Cutter& cutter, const Cutter::Data& data) {
    cutter.clear();
    std::vector<std::pair<Cutout*, Frame>> ordered;
    const auto fetch = [&] {
        cutter.fetch(data);
        for (int i = 0; const auto& [cutout, frame] : ordered) cutout->recorded = spectrum_of(frame, cutter[i++]);
        cutter.clear();
        ordered.clear();
    };
    for (Measurement& measurement : measurements) {
        if (cutter.cells() > most_sweep_cells) fetch();
        for (Event& event : measurement.events) {
            if (std::isnan(event.candidate.features.sweep_widths)) continue;
            const Frame frame = frame_for(plan, event.candidate, measurement.hit, data.stretch);
            if (frame.bins == 0) continue;
            cutter.add(frame, data);
            ordered.emplace_back(&event.candidate.cutout, frame);
        }
    }
    fetch();
}

}  // namespace hd
