#include "pipeline/search/engine.hpp"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <cmath>

#include "pipeline/search/back.hpp"
#include "pipeline/search/stopwatch.hpp"
#include "pipeline/search/triage.hpp"

namespace hd {
namespace {

using kernels::round_up;

/// Seconds after the end of its sweep at which a group is measured. The wait also gives it noise to go by.
double measuring_delay(const Plan& plan) { return std::max(Grouping(plan, Device::cpu()).lag(), 1.0); }

/// The level-0 samples that the channels' pyramid takes in: the data, and zeros up to a whole coarsest sample.
std::int64_t padded_length(const Plan& plan, std::int64_t samples) {
    return round_up(samples, std::max<std::int64_t>(plan.chunk, std::int64_t{1} << plan.top()));
}

}  // namespace

/// One pass over a stretch, from packed spectra to the channels' pyramid.
class Engine::Front {
public:
    Front(Engine& engine, const Stretch& stretch)
        : engine_(engine), end_(padded_length(engine.plan_, stretch.samples)), stretch_(stretch) {}
    Front(const Front&) = delete;
    Front& operator=(const Front&) = delete;
    ~Front() { engine_.conditioner_.stop(); }

    void start(std::span<const MaskedRegion> mask) {
        {
            const Stopwatch stopwatch(condition_s);
            engine_.conditioner_.start(stretch_, mask);
        }
        engine_.cleaner_.start();
        engine_.dedisperser_.start(engine_.channels_, end_);
    }

    /// Adds a block to the pyramid, and returns what was left out of it. Past the end it only moves on.
    Masks next() {
        const Ring& finest = engine_.channels_[0];
        Masks masks;
        masks.end = position_ + engine_.sizes_.block;
        if (position_ < end_) {
            const std::int64_t goal = std::min(conditioned_ + engine_.sizes_.block, end_ + engine_.cleaner_.lag());
            while (conditioned_ < goal) {
                const Stopwatch stopwatch(condition_s);
                const Masks piece = engine_.conditioner_.next(finest, goal - conditioned_);
                engine_.cleaner_.add(finest, piece);
                conditioned_ = piece.end;
            }
            {
                const Stopwatch stopwatch(clean_s);
                masks = engine_.cleaner_.finish(finest);
            }
            const Stopwatch stopwatch(dedisperse_s);
            engine_.channels_.build(*engine_.arena_.backend(), position_, masks.end);
        }
        position_ = masks.end;
        return masks;
    }

    [[nodiscard]] std::int64_t end() const { return end_; }

    double condition_s = 0, clean_s = 0, dedisperse_s = 0;

private:
    Engine& engine_;
    std::int64_t end_;
    Stretch stretch_;
    std::int64_t position_ = 0, conditioned_ = 0;
};

Engine::Engine(const Plan& plan, const Sizes& sizes, int threads, Arena arena)
    : plan_(plan),
      sizes_(sizes),
      overlap_(threads > 1),
      arena_(std::move(arena)),
      conditioner_(plan, sizes, threads, arena_),
      cleaner_(plan, sizes, arena_),
      dedisperser_(plan, sizes, arena_),
      measurer_(plan, measuring_delay(plan), arena_),
      channels_(make_channels()) {}

/// Each level keeps what the oldest group still to be measured may read, or else all the data if they are fewer.
Pyramid Engine::make_channels() {
    const double waiting_s = dedisperser_.lag() + measurer_.ahead() + Triage::window_s;
    const std::int64_t in_flight = std::int64_t{overlap_ ? 2 : 1} * sizes_.block;
    std::vector<Ring> rings;
    for (int level = 0; level <= plan_.top(); ++level) {
        const std::int64_t unclean = level == 0 ? cleaner_.lag() : 0;
        const auto waiting = static_cast<std::int64_t>(waiting_s / plan_.levels[level].sample_s) + 2;
        const std::int64_t tree = dedisperser_.history(level);
        const std::int64_t streaming = std::max(measurer_.history(level) + waiting, tree) + (in_flight >> level);
        const std::int64_t whole = (padded_length(plan_, sizes_.longest) >> level) + 2 * tree + (sizes_.block >> level);
        rings.emplace_back(arena_, plan_.band.rows(), std::min(streaming, whole) + unclean);
    }
    return Pyramid(std::move(rings));
}

Summary Engine::search(const Stretch& stretch, std::span<const MaskedRegion> mask, Device device,
                       kernels::Backend& back_backend, Sink& sink, Journal* journal) {
    Front front(*this, stretch);
    Gauge gauge(plan_, measurer_, back_backend, channels_, front.end());
    Back back(plan_, stretch, device, gauge, sink, journal);
    Progress handed_over;
    tbb::task_group behind;
    try {
        front.start(mask);
        while (!std::isinf(dedisperser_.complete_until())) {
            Progress progress;
            progress.masks = front.next();
            {
                const Stopwatch stopwatch(front.dedisperse_s);
                dedisperser_.add(progress.masks);
                dedisperser_.advance(channels_, progress.masks.end, progress.hits);
                progress.complete_until = dedisperser_.complete_until();
                arena_.backend()->wait();
            }
            behind.wait();
            handed_over = std::move(progress);
            behind.run([&] { back.take(std::move(handed_over)); });
            if (!overlap_) behind.wait();
        }
        behind.wait();
    } catch (...) {
        behind.wait();
        throw;
    }
    Summary summary = back.finish();
    summary.stage_s.insert(summary.stage_s.begin(), {{"read", conditioner_.reading_s()},
                                                     {"condition", front.condition_s - conditioner_.reading_s()},
                                                     {"clean", front.clean_s},
                                                     {"dedisperse", front.dedisperse_s}});
    return summary;
}

void Engine::measure(const Stretch& stretch, std::span<const MaskedRegion> mask, std::vector<Group> groups,
                     const Measured& take) {
    const auto sweep_end = [&](const Group& group) { return group.best.time + plan_.sweep(group.best.dm); };
    std::ranges::stable_sort(groups, {}, sweep_end);
    Front front(*this, stretch);
    Gauge gauge(plan_, measurer_, *arena_.backend(), channels_, front.end());
    front.start(mask);
    for (auto next = groups.begin(); next != groups.end();) {
        const Masks masks = front.next();
        gauge.add(masks);
        const double due =
            masks.end < front.end() ? static_cast<double>(masks.end) * plan_.tsamp - measurer_.ahead() : HUGE_VAL;
        const auto waiting = std::ranges::lower_bound(next, groups.end(), due, {}, sweep_end);
        take(gauge.measure({next, waiting}), std::min(masks.end, stretch.samples));
        gauge.forget(due);
        next = waiting;
    }
}

}  // namespace hd
