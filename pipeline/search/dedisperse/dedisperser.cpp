#include "pipeline/search/dedisperse/dedisperser.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

namespace hd {
namespace {

using kernels::round_up;
using kernels::vector_samples;

/// A coarse level is not kept waiting for samples longer than this, in seconds.
constexpr double patience = 0.25;
constexpr double alert_patience = 0.03;

bool gives_alerts(const LevelPlan& level) { return Plan::alerts_at(kernels::widest_boxcar * level.sample_s); }

/// Of the peaks in one tile of time and this many neighbouring trials, only the best so many are kept.
constexpr int region_trials = 64;
constexpr int region_peaks = 128;

/// Keeps the best peaks of each region, which bounds the work that a storm makes without giving up any DM.
void thin(std::vector<kernels::Peak>& peaks, int tile) {
    if (peaks.size() <= region_peaks) return;
    const auto region = [&](const kernels::Peak& peak) {
        return std::pair(peak.sample / tile, peak.trial / region_trials);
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

Dedisperser::Dedisperser(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena)
    : plan_(plan), backend_(backend), side_by_side_(!sizes.gpu) {
    const auto parts = static_cast<int>(plan.band.parts.size());
    std::array<std::int64_t, 2> scratch{};
    std::int64_t reach = 0;
    for (int number = 0; number <= plan.top(); ++number) {
        const LevelPlan& tables = plan.levels[number];
        if (tables.trials.empty()) continue;
        Level& level = levels_.emplace_back();
        level.plan = &tables;
        level.number = number;
        const double wait_s = plan.settings.one_pass ? alert_patience : patience;
        level.least_run = static_cast<int>(std::clamp(wait_s / tables.sample_s, 1.0, 512.0));
        level.tile = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(level.least_run / 2, 1, 256))));
        const int most = (sizes.block >> number) + level.least_run + vector_samples + 1;
        level.step = std::min(sizes.step, round_up(most, vector_samples));
        level.part_history = std::ranges::max(tables.part_history);
        level.tree.parts = parts;
        for (const LevelPlan::Stage& stage : tables.stages) {
            const int s = level.tree.stage_count++;
            level.tree.stages[s] = stage.shape;
            level.tree.stages[s].rows = arena.copy(stage.rows);
            level.tree.stages[s].terms = arena.copy(stage.terms);
            if (!sizes.gpu || &stage == &tables.stages.back()) continue;
            scratch[s % 2] = std::max(
                scratch[s % 2], std::ssize(stage.rows) * kernels::scratch_stride(level.step, stage.shape.most_extra));
        }
        for (int part = 0; part < parts; ++part) {
            level.parts[part] = Ring(arena, tables.part_rows(part),
                                     tables.part_history[part] + level.step + level.tile + 2 * kernels::peak_reach);
        }
        level.filter.trials = arena.copy(tables.trials);
        level.filter.terms = arena.copy(tables.terms);
        level.filter.middles = arena.copy(tables.middles);
        level.filter.trial_count = static_cast<int>(tables.trials.size());
        level.filter.threshold = static_cast<float>(plan.trigger);
        level.filter.level = number;
        level.filter.chunk_bits = plan.chunk_bits();
        reach = std::max(reach, std::int64_t{level.part_history + tables.channel_history + level.slack()} << number);
    }
    const std::array buffers{arena.take<std::int16_t>(scratch[0]), arena.take<std::int16_t>(scratch[1])};
    variances_ = arena.take<float>(((reach + sizes.block) / plan.chunk + 4) * kernels::most_parts);
    for (Level& level : levels_) {
        level.tree.scratch = buffers;
        level.filter.variance = variances_;
    }
}

int Dedisperser::history(int level) const {
    const auto found = std::ranges::find(levels_, level, &Level::number);
    if (found == levels_.end()) return 0;
    return found->plan->channel_history + found->least_run + 2 * vector_samples;
}

double Dedisperser::lag() const {
    double most = 0;
    for (const Level& level : levels_) {
        most = std::max(most, level.slack() * level.plan->sample_s + level.plan->arrival_lag_s);
    }
    return most;
}

void Dedisperser::start(const Pyramid& channels) {
    for (Level& level : levels_) {
        if (used_) {
            for (int part = 0; part < level.tree.parts; ++part) level.parts[part].clear(*backend_);
            channels[level.number].zero(*backend_, -level.plan->channel_history, 0);
        }
        level.summed = level.filtered = 0;
    }
    used_ = true;
    known_.clear();
    known_first_ = 0;
}

/// The first chunk through which a sweep that is still to be filtered can pass.
std::int64_t Dedisperser::first_chunk(const Level& level) const {
    const std::int64_t sample = level.filtered - level.part_history - level.plan->channel_history;
    return sample * (std::int64_t{1} << level.number) >> plan_.chunk_bits();
}

void Dedisperser::upload_variances(std::int64_t available) {
    table_first_ = available / plan_.chunk;
    for (const Level& level : levels_) {
        if (level.filtered < level.last) table_first_ = std::min(table_first_, first_chunk(level));
    }
    for (; known_first_ < table_first_ && !known_.empty(); ++known_first_) known_.pop_front();
    table_.assign(std::max<std::int64_t>(available / plan_.chunk - table_first_, 1), {});
    for (std::int64_t k = std::max(known_first_, table_first_); k < known_first_ + std::ssize(known_); ++k) {
        if (k - table_first_ < std::ssize(table_)) table_[k - table_first_] = known_[k - known_first_];
    }
    backend_->upload(variances_, table_.data(), table_.size() * sizeof(Variances));
}

/// Runs the tree on to sample `end`, which is at most a step from the start of the vector that it stopped in.
void Dedisperser::sum(Level& level, const Ring& channels, std::int64_t end) {
    const std::int64_t first = level.summed / vector_samples * vector_samples;
    if (first >= level.data_end + level.plan->channel_history) {
        for (int part = 0; part < level.tree.parts; ++part) level.parts[part].zero(*backend_, first, end);
    } else {
        channels.zero(*backend_, std::max(level.summed, level.data_end), end);
        kernels::PartRows out{};
        for (int part = 0; part < level.tree.parts; ++part) out[part] = level.parts[part].from(first);
        backend_->dedisperse(level.tree, channels.from(first), out, static_cast<int>(end - first));
    }
    level.summed = end;
}

void Dedisperser::filter(Level& level, std::int64_t end) {
    if (end <= level.filtered) return;
    kernels::Filter& filter = level.filter;
    for (int part = 0; part < level.tree.parts; ++part) filter.parts[part] = level.parts[part].from(level.filtered);
    filter.end = static_cast<int>(end - level.filtered);
    filter.chunks = static_cast<int>(table_.size());
    filter.phase = static_cast<int>((level.filtered << level.number) - table_first_ * plan_.chunk);
    filter.least_variance.fill(std::numeric_limits<float>::max());
    const std::int64_t last =
        std::min(((end - 1) << level.number >> plan_.chunk_bits()) - table_first_, std::ssize(table_) - 1);
    for (std::int64_t k = first_chunk(level) - table_first_; k <= last; ++k) {
        for (int part = 0; part < kernels::most_parts; ++part) {
            filter.least_variance[part] = std::min(filter.least_variance[part], table_[k][part]);
        }
    }
    std::vector<kernels::Peak> peaks;
    backend_->find_peaks(filter, peaks);
    thin(peaks, level.tile);
    for (const kernels::Peak& peak : peaks) {
        const kernels::Trial& trial = level.plan->trials[peak.trial];
        const LevelPlan::Meaning& meaning = level.plan->meanings[peak.trial];
        const double middle = static_cast<double>(level.filtered + peak.sample) + 0.5;
        const Band& band = plan_.band;
        level.hits.push_back(
            {.time = middle * level.plan->sample_s - meaning.lag_s,
             .dm = static_cast<float>(meaning.dm),
             .width = static_cast<float>(trial.width * level.plan->sample_s),
             .snr = peak.snr,
             .delay_top = static_cast<float>(band.edge(band.parts[trial.first_part].first)),
             .delay_bottom = static_cast<float>(band.edge(band.parts[trial.first_part + trial.parts - 1].end))});
    }
    level.filtered = end;
}

void Dedisperser::advance(Level& level, const Ring& channels, std::int64_t available) {
    const std::int64_t needed = level.last + kernels::peak_reach;
    const std::int64_t target = std::min(available >> level.number, needed);
    if (target - level.summed < level.least_run && target < needed) return;
    while (level.summed < target) {
        const std::int64_t first = level.summed / vector_samples * vector_samples;
        // Equal steps, since a short last one would cost nearly as much as a whole one.
        const std::int64_t steps = kernels::divide_up<std::int64_t>(target - first, level.step);
        const auto length = round_up<std::int64_t>(kernels::divide_up(target - first, steps), vector_samples);
        sum(level, channels, std::min(target, first + length));
        filter(level, std::max<std::int64_t>(level.summed - kernels::peak_reach, 0) / level.tile * level.tile);
    }
}

void Dedisperser::advance(const Pyramid& channels, Progress& block) {
    for (const Chunk& chunk : block.masks.chunks) known_.push_back(chunk.mask->part_variance);
    for (Level& level : levels_) {
        level.data_end = block.end >> level.number;
        level.last =
            round_up<std::int64_t>(level.data_end + level.plan->channel_history + level.part_history + 1, level.tile);
    }
    upload_variances(block.masks.end);
    const double now = static_cast<double>(block.masks.end) * plan_.tsamp;
    block.complete_until = HUGE_VAL;
    block.narrow_until = now;
    const auto search = [&](Level& level) {
        level.hits.clear();
        advance(level, channels[level.number], block.masks.end);
    };
    if (side_by_side_) {
        tbb::parallel_for_each(levels_, search);
    } else {
        std::ranges::for_each(levels_, search);
    }
    for (const Level& level : levels_) {
        block.hits.insert(block.hits.end(), level.hits.begin(), level.hits.end());
        if (level.filtered >= level.last) continue;
        const double until = static_cast<double>(level.filtered) * level.plan->sample_s - level.plan->arrival_lag_s;
        block.complete_until = std::min(block.complete_until, until);
        if (gives_alerts(*level.plan)) block.narrow_until = std::min(block.narrow_until, until);
    }
    if (std::isinf(block.complete_until)) block.narrow_until = HUGE_VAL;
}

}  // namespace hd
