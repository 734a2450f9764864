#include "pipeline/search/clean/cleaner.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <cstddef>

namespace hd {
namespace {

using kernels::cleaning_reach;
using kernels::Probing;

/// Seconds in a window, at most. New interference is learnt within a few, and is limited until then.
constexpr double window_s = 1;
/// Where a coarse channel has fewer values than this between runs of probes, learning would cost more than searching.
constexpr unsigned values_per_run = 1024;
/// A record covers this many windows.
constexpr int recorded_windows = 64;

/// Most of a model is room for spectra that it seldom has.
std::size_t used_bytes(const kernels::NoiseModel& model) {
    return offsetof(kernels::NoiseModel, loud) + model.spectra * sizeof model.loud[0];
}

}  // namespace

void halve_pyramid(kernels::Backend& queue, const Plan& plan, const Pyramid& pyramid, std::int64_t first,
                   std::int64_t end, bool last) {
    std::vector<kernels::DelayLines> fast;
    fast.reserve(plan.fast_levels());
    for (int level = 0; level < plan.fast_levels(); ++level) fast.push_back(pyramid[level].channels.from(0));
    queue.halve(fast, plan.band.rows(), first, end);
    for (int level = 0; last && level <= plan.top(); ++level) {
        const std::int64_t own_end = kernels::divide_up(end, std::int64_t{1} << level);
        pyramid[level].channels.zero(queue, own_end, own_end + kernels::vector_samples);
    }
}

int Cleaner::window(double sample_s) {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(window_s / sample_s, 32.0, 8192.0))));
}

Cleaner::Cleaner(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena)
    : plan_(plan), backend_(backend), levels_(plan.levels.size()) {
    for (int number = 0; number <= plan.top(); ++number) {
        if (!plan.uses(number)) continue;
        Level& level = levels_[number];
        const int length = window(plan.levels[number].sample_s);
        level.window_bits = std::countr_zero(static_cast<unsigned>(length));
        level.spacing = std::max(length / 4, Probing::run * kernels::tile_samples);
        const auto affordable = static_cast<int>(std::bit_ceil(values_per_run / plan.band.per_coarse) >> number);
        level.sparse_spacing = std::max(std::min(affordable, length), level.spacing);
        level.slots = (sizes.in_flight * sizes.block >> number) / length + 6;
        level.models = arena.take<kernels::NoiseModel>(level.slots);
    }
}

void Cleaner::start(std::int64_t first_sample) {
    for (int number = 0; number <= plan_.top(); ++number) {
        Level& level = levels_[number];
        if (level.slots == 0) continue;
        level.learner.emplace(plan_.band.layout(), plan_.cleans());
        level.first = first_sample >> number;
        level.reach.ready = level.reach.come = level.first / kernels::vector_samples * kernels::vector_samples;
        level.probed = level.first / level.spacing * Probing::run;
        while (Probing::start(level.probed, level.spacing) < level.first) ++level.probed;
        // The learner's updates then fall on the same samples, wherever the search began.
        const int round = NoiseLearner::memory / 4 * (level.sparse_spacing / level.spacing);
        level.first_sparse = kernels::round_up<std::int64_t>(level.probed + NoiseLearner::memory, round);
        level.modelled = (level.reach.ready - cleaning_reach) >> level.window_bits;
        level.sums = {.start_s = static_cast<double>(first_sample) * plan_.tsamp};
        level.summed = 0;
    }
}

std::int64_t Cleaner::Level::start_of(std::int64_t probe) const {
    return Probing::start(std::min(probe, first_sparse), spacing) +
           Probing::start(std::max<std::int64_t>(probe - first_sparse, 0), sparse_spacing);
}

std::int64_t Cleaner::probes_for(const Level& level, std::int64_t window, std::int64_t end) {
    const std::int64_t length = std::int64_t{1} << level.window_bits;
    end = std::min(end, std::max(window * length, level.first + length));
    std::int64_t probes = level.probed;
    while (level.start_of(probes + Probing::run) + Probing::span <= end) probes += Probing::run;
    while (level.start_of(probes) + Probing::span <= end) ++probes;
    return probes;
}

void Cleaner::record(int number, std::int64_t end, std::vector<NoiseRecord>& records) {
    Level& level = levels_[number];
    NoiseRecord& sums = level.sums;
    sums.sample_s = plan_.levels[number].sample_s;
    sums.end_s = static_cast<double>(end) * sums.sample_s;
    for (float* mean : {&sums.spectra, &sums.removed, &sums.variance, &sums.clipped_share}) {
        *mean /= static_cast<float>(std::max(level.summed, 1));
    }
    if (level.summed > 0 && sums.end_s > sums.start_s) records.push_back(sums);
    sums = {.start_s = std::max(sums.start_s, sums.end_s)};
    level.summed = 0;
}

std::vector<LearntNoise> Cleaner::learn(const Pyramid& pyramid, std::int64_t end, bool last,
                                        std::vector<NoiseRecord>& records) {
    struct Task {
        int level;
        std::int64_t end, windows;
        int first_probe;
        std::vector<std::shared_ptr<const kernels::NoiseModel>> models{};  ///< [window]
        std::vector<LearntNoise> learnt{};
        std::vector<NoiseRecord> records{};
    };
    std::vector<Task> tasks;
    std::vector<Probing> jobs;
    int probes = 0;
    for (int number = 0; number <= plan_.top(); ++number) {
        Level& level = levels_[number];
        const std::int64_t come = last ? kernels::divide_up(end, std::int64_t{1} << number) : end >> number;
        if (level.slots == 0 || (!last && come < level.first + (1 << level.window_bits))) continue;
        constexpr std::int64_t tile = kernels::tile_samples;
        level.reach = {last ? kernels::round_up(come, tile) : come / tile * tile - cleaning_reach, come};
        const std::int64_t windows =
            ((std::max(level.reach.ready + cleaning_reach, come) - 1) >> level.window_bits) + 1;
        if (windows == level.modelled && !last) continue;
        tasks.push_back({number, come, windows, probes});
        const auto order = [&](std::int64_t first, std::int64_t until, int spacing) {
            if (first >= until) return;
            const auto in_run = static_cast<int>(first % Probing::run);
            jobs.push_back({plan_.band.layout(), pyramid[number].channels.from(level.start_of(first - in_run)), spacing,
                            in_run, static_cast<int>(until - first), probes});
            probes += jobs.back().count;
        };
        const std::int64_t until = probes_for(level, windows - 1, come);
        order(level.probed, std::min(until, level.first_sparse), level.spacing);
        order(std::max(level.probed, level.first_sparse), until, level.sparse_spacing);
    }
    const std::size_t channels = plan_.band.coarse.size();
    const auto values = probes > 0 ? backend_->probe(jobs) : std::span<const Probing::Value>();

    tbb::parallel_for(std::size_t{0}, tasks.size(), [&](std::size_t i) {
        Task& task = tasks[i];
        Level& level = levels_[task.level];
        std::size_t next = task.first_probe;
        for (; level.modelled < task.windows; ++level.modelled) {
            for (const std::int64_t until = probes_for(level, level.modelled, task.end); level.probed < until;
                 ++level.probed) {
                level.learner->add(values.subspan(next++ * channels, channels));
            }
            const std::int64_t start = std::min(level.modelled << level.window_bits, task.end);
            if (level.modelled % recorded_windows == 0) record(task.level, start, task.records);
            if (level.learner->update(level.probed)) {
                level.model = std::make_shared<kernels::NoiseModel>(level.learner->model());
                const auto first = static_cast<double>(level.modelled << level.window_bits);
                task.learnt.push_back({task.level, first * plan_.levels[task.level].sample_s, level.model});
            }
            task.models.push_back(level.model);
            level.learner->add_to(level.sums);
            ++level.summed;
        }
        if (last) record(task.level, task.end, task.records);
    });
    std::vector<LearntNoise> learnt;
    for (const Task& task : tasks) {
        learnt.insert(learnt.end(), task.learnt.begin(), task.learnt.end());
        const Level& level = levels_[task.level];
        for (std::int64_t window = task.windows - std::ssize(task.models); const auto& model : task.models)
            backend_->upload(level.models + (window++ + level.slots) % level.slots, model.get(), used_bytes(*model));
        records.insert(records.end(), task.records.begin(), task.records.end());
    }
    return learnt;
}

std::vector<Cleaner::Reach> Cleaner::reaches() const {
    std::vector<Reach> all(levels_.size());
    std::ranges::transform(levels_, all.begin(), &Level::reach);
    return all;
}

kernels::Cleaning Cleaner::job(const Pyramid& pyramid, int number, std::int64_t first, std::int64_t end) const {
    const Level& level = levels_[number];
    const PyramidLevel& data = pyramid[number];
    const std::int64_t round = std::int64_t{level.slots} << level.window_bits;
    return {.layout = plan_.band.layout(),
            .samples = static_cast<int>(end - first),
            .limits = plan_.cleans(),
            .in = data.channels.from(first),
            .tables = data.tables.from(first),
            .parts = static_cast<int>(plan_.band.parts.size()),
            .models = level.models,
            .slots = level.slots,
            .window_bits = level.window_bits,
            .phase = static_cast<int>(first % round + round)};
}

}  // namespace hd
