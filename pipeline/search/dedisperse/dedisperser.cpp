#include "pipeline/search/dedisperse/dedisperser.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "pipeline/search/condition/raw_spectra.hpp"

namespace hd {
namespace {

using kernels::peak_reach;
using kernels::round_up;
using kernels::tile_bits;
using kernels::vector_samples;

int tile_for(const LevelPlan& level) {
    constexpr double tile_s = 0.016;
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(tile_s / level.sample_s, 1.0, 256.0))));
}

/// A peak is previewed once so many samples have followed it, of the peak_reach that show it to be no plateau.
constexpr int preview_reach = 6;

/// In lengths of the data.
constexpr int longest_tail = 32;

/// Of the peaks in one tile of time and this many neighbouring trials, only the best so many are kept.
constexpr int region_trials = 64;
constexpr int region_peaks = 128;

/// Keeps the best peaks of each region, which bounds the work that a storm makes without giving up any DM.
void thin(std::vector<kernels::Peak>& peaks, int tile, int phase) {
    if (peaks.size() <= region_peaks) return;
    const auto region = [&](const kernels::Peak& peak) {
        return std::pair((phase + peak.sample) / tile, peak.trial / region_trials);
    };
    std::ranges::sort(peaks, {}, [&](const kernels::Peak& peak) {
        return std::tuple(region(peak), -peak.snr, peak.trial, peak.sample);
    });
    std::pair current(-1, -1);
    int rank = 0;
    std::erase_if(peaks, [&](const kernels::Peak& peak) {
        rank = std::exchange(current, region(peak)) == region(peak) ? rank + 1 : 0;
        return rank >= region_peaks;
    });
}

}  // namespace

double Dedisperser::lag(const Plan& plan, int level) {
    const LevelPlan& tables = plan.levels[level];
    return (Cleaner::lag + tile_for(tables) + peak_reach + 1) * tables.sample_s + tables.arrival_lag_s;
}

Dedisperser::Dedisperser(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena)
    : plan_(plan), backend_(backend), side_by_side_(!sizes.gpu) {
    std::int64_t cleaning = 0;
    std::int64_t summing = 0;
    for (int number = 0; number <= plan.top(); ++number) {
        if (!plan.uses(number)) continue;
        const LevelPlan& tables = plan.levels[number];
        Level& level = levels_.emplace_back();
        level.plan = &tables;
        level.number = number;
        level.tile = tile_for(tables);
        level.previews = sizes.stream && plan.scale_of(number) > 0;
        level.step = sizes.step_of(number);
        level.reach = tables.part_history + 2 * tables.channel_history;
        level.trigger = RowBuffer(arena, 2 * plan.band.coarse_count(), tables.channel_history + level.step);
        const int tiles = (level.reach + level.step + level.tile + 2 * peak_reach) >> tile_bits;
        level.variances = {arena, kernels::most_parts, tiles + kernels::variance_tiles};
        cleaning += kernels::Cleaning{.layout = plan.band.layout(), .samples = level.step}.scratch_bytes();
        if (tables.trials.empty()) continue;
        make_tree(level, sizes.gpu, arena);
        summing += kernels::Dedispersion{.tree = &level.tree, .samples = level.step}.scratch_bytes();
    }
    if (sizes.gpu) scratch_bytes_ = std::max(cleaning, summing);
}

void Dedisperser::make_tree(Level& level, bool gpu, Arena& arena) {
    const LevelPlan& tables = *level.plan;
    const Band& band = plan_.band;
    level.tree.parts = static_cast<int>(band.parts.size());
    for (const LevelPlan::Stage& stage : tables.stages) {
        kernels::Stage& copy = level.tree.stages[level.tree.stage_count++] = stage.shape;
        if (gpu) {
            copy.batches = copy_batches(stage.batches, arena);
        } else {
            copy.rows = arena.copy(stage.rows);
            copy.terms = arena.copy(stage.terms);
        }
    }
    std::vector<std::int64_t> kept(tables.part_lags.begin(), tables.part_lags.end());
    for (std::int64_t& samples : kept) samples += level.step + level.tile + 2 * peak_reach;
    if (plan_.cleans()) level.tree.most = kernels::most_cleaned_part;
    level.parts = DelayLineBuffer(arena, kept, static_cast<int>(kept.size()), 1, gpu && plan_.cleans());
    kernels::Filter& filter = level.filter;
    if (gpu) filter.batches = copy_batches(tables.batches, arena);
    for (int part = 0; part < level.tree.parts; ++part) {
        constexpr float rounding = 1.007F;  // what the tree's rounding adds
        filter.shares[part] =
            rounding * static_cast<float>(band.parts[part].size() * level.tree.parts) / static_cast<float>(band.rows());
    }
    filter.trials = arena.copy(tables.trials);
    filter.terms = arena.copy(tables.terms);
    filter.middles = arena.copy(tables.middles);
    filter.level = level.number;
    filter.trial_count = static_cast<int>(tables.trials.size());
    filter.threshold = static_cast<float>(plan_.trigger);
    filter.first_tile = -(level.reach >> tile_bits) - 1;
    filter.least_variance =
        arena.take<float>(kernels::most_parts * ((level.reach + level.step + level.tile) / kernels::filter_run + 3L));
}

void Dedisperser::start(std::int64_t first_sample, float skewness, bool searches) {
    searches_ = searches;
    const double part_rows = static_cast<double>(plan_.band.rows()) / static_cast<double>(plan_.band.parts.size());
    for (Level& level : levels_) {
        level.first = level.come = level.summed = level.filtered =
            (first_sample >> level.number) / vector_samples * vector_samples;
        level.filter.skew_excess = skew_excess(skewness, level.filter.threshold) /
                                   static_cast<float>(std::sqrt(std::ldexp(part_rows, level.number)));
        level.previewed.clear();
        if (!used_) continue;
        level.parts.clear(*backend_);
        level.trigger.zero(*backend_, level.summed - level.plan->channel_history, level.summed);
        level.variances.clear(*backend_);
    }
    used_ = true;
    ended_ = false;
}

/// Adds the job that takes the tree on to sample `end`, which is at most a step from the start of the vector that it
/// stopped in.
void Dedisperser::sum(Level& level, const Pyramid& pyramid, std::int64_t end,
                      std::vector<kernels::Dedispersion>& jobs) {
    const std::int64_t first = level.summed / vector_samples * vector_samples;
    const std::int64_t blank = std::max(level.summed, level.data_end);
    level.variances.zero(*backend_, blank >> tile_bits, end >> tile_bits);
    if (first >= level.data_end + level.plan->channel_history) {
        level.parts.zero(*backend_, first, end);
    } else {
        level.trigger.zero(*backend_, blank, end);
        jobs.push_back({&level.tree, pyramid[level.number].channels.from(first), level.trigger.from(first),
                        level.parts.from(first), static_cast<int>(end - first)});
    }
}

void Dedisperser::add_hits(Level& level, std::vector<kernels::Peak> peaks) const {
    thin(peaks, level.tile, static_cast<int>(level.filtered % level.tile));
    const Band& band = plan_.band;
    for (const kernels::Peak& peak : peaks) {
        const kernels::Trial& trial = level.plan->trials[peak.trial];
        const LevelPlan::Meaning& meaning = level.plan->meanings[peak.trial];
        const double middle = static_cast<double>(level.filtered + peak.sample) + 0.5;
        const bool is_preview = level.filtered + peak.sample >= level.settled;
        if (is_preview && level.filtered + peak.sample + preview_reach >= level.come) continue;
        (is_preview ? level.previewed : level.hits)
            .push_back(
                {.time = middle * level.plan->sample_s - meaning.lag_s,
                 .dm = static_cast<float>(meaning.dm),
                 .width = static_cast<float>(trial.width * level.plan->sample_s),
                 .snr = peak.snr,
                 .delay_top = static_cast<float>(band.edge(band.parts[trial.first_part].first)),
                 .delay_bottom = static_cast<float>(band.edge(band.parts[trial.first_part + trial.parts - 1].end))});
    }
}

bool Dedisperser::step(std::span<Level> levels, const Pyramid& pyramid, const Cleaner& cleaner) {
    std::vector<std::pair<Level*, std::int64_t>> ends;
    std::vector<kernels::Cleaning> cleanings;
    for (Level& level : levels) {
        if (level.summed >= level.target) continue;
        // Equal steps, since a short last one would cost nearly as much as a whole one.
        const std::int64_t first = level.summed / vector_samples * vector_samples;
        const std::int64_t steps = kernels::divide_up<std::int64_t>(level.target - first, level.step);
        const auto length = round_up<std::int64_t>(kernels::divide_up(level.target - first, steps), vector_samples);
        const std::int64_t end = ends.emplace_back(&level, std::min(level.target, first + length)).second;
        if (level.summed >= level.data_end) continue;
        kernels::Cleaning& job =
            cleanings.emplace_back(cleaner.job(pyramid, level.number, level.summed, std::min(end, level.data_end)));
        job.come = static_cast<int>(level.come - level.summed);
        job.trigger = level.trigger.from(level.summed);
        job.variances = level.variances.from(level.summed >> tile_bits);
    }
    backend_->clean(cleanings);

    std::vector<kernels::Dedispersion> sums;
    std::vector<kernels::Filter> filters;
    for (const auto& [level, end] : ends) {
        if (searches_ && level->tree.parts > 0) sum(*level, pyramid, end, sums);
        level->summed = end;
        kernels::Filter& filter = level->filter;
        filter.end = static_cast<int>(std::max((end - peak_reach) / level->tile * level->tile, level->filtered) -
                                      level->filtered);
        if (filter.end == 0 || filter.trial_count == 0 || !searches_) continue;
        filter.parts = level->parts.from(level->filtered);
        filter.variances = level->variances.from(level->filtered >> tile_bits);
        filter.phase = static_cast<int>(level->filtered % kernels::tile_samples);
        filters.push_back(filter);
    }
    backend_->dedisperse(sums);
    std::vector<kernels::Peak> peaks;
    backend_->find_peaks(filters, peaks);
    std::ranges::sort(peaks, {}, &kernels::Peak::level);
    tbb::parallel_for(std::size_t{0}, ends.size(), [&](std::size_t i) {
        Level* level = ends[i].first;
        const auto own = std::ranges::equal_range(peaks, level->number, {}, &kernels::Peak::level);
        add_hits(*level, {own.begin(), own.end()});
        level->filtered += level->filter.end;
    });
    return !ends.empty();
}

void Dedisperser::advance(const Pyramid& pyramid, const Cleaner& cleaner, std::span<const Cleaner::Reach> reached,
                          bool last, std::vector<Hit>& hits, std::vector<Hit>& previews) {
    for (Level& level : levels_) {
        const auto [ready, come] = reached[level.number];
        level.data_end = level.target = ready;
        level.settled = std::numeric_limits<std::int64_t>::max();
        level.hits.clear();
        if (std::exchange(level.come, come) == come && !last) continue;
        level.previewed.clear();
        if (level.previews && !last) {
            level.data_end = level.target =
                round_up<std::int64_t>(come + peak_reach - preview_reach, kernels::tile_samples);
            level.settled = std::max((ready - peak_reach) / level.tile * level.tile, level.filtered);
        }
        // Sweeps are followed off the end, unless they last so long that the data hold next to nothing of them.
        const std::int64_t sweep = level.plan->channel_history + level.plan->part_history;
        const std::int64_t tail =
            std::min(sweep, longest_tail * (level.data_end - level.first)) + level.tile + peak_reach;
        if (last && searches_ && level.tree.parts > 0)
            level.target += round_up<std::int64_t>(tail, kernels::tile_samples);
    }
    const auto finish = [&](std::span<Level> levels) {
        while (step(levels, pyramid, cleaner)) {
        }
    };
    if (side_by_side_) {
        tbb::parallel_for(std::size_t{0}, levels_.size(), [&](std::size_t i) { finish({&levels_[i], 1}); });
    } else {
        finish(levels_);
    }
    for (Level& level : levels_) {
        hits.insert(hits.end(), level.hits.begin(), level.hits.end());
        previews.insert(previews.end(), level.previewed.begin(), level.previewed.end());
        level.summed = std::min(level.summed, reached[level.number].ready);
        level.filtered = std::min(level.filtered, level.settled);
    }
    ended_ = last;
}

std::vector<Dedisperser::Progress> Dedisperser::progress() const {
    std::vector<Progress> scales(plan_.scales(), {HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL});
    if (ended_) return scales;
    // A scale is never ahead of the finer ones, whose hits and tables it uses.
    for (const Level& level : levels_) {
        const auto limit = [&](double& until, std::int64_t sample, double lag_s = 0) {
            until = std::min(until, static_cast<double>(sample) * level.plan->sample_s - lag_s);
        };
        for (Progress& scale : std::span(scales).subspan(plan_.scale_of(level.number))) {
            limit(scale.cleaned_until, level.summed);
            limit(scale.hits_until, level.filtered, level.plan->arrival_lag_s);
            limit(scale.previewed_until, level.previews ? level.come : level.summed);
            limit(scale.previews_until, level.previews ? level.come - preview_reach : level.filtered,
                  level.plan->arrival_lag_s);
        }
    }
    return scales;
}

}  // namespace hd
