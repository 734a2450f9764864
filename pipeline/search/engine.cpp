#include "pipeline/search/engine.hpp"

#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/alerter.hpp"
#include "pipeline/search/back.hpp"
#include "pipeline/search/group/triage.hpp"

namespace hd {
namespace {

using kernels::round_up;

/// Seconds after the end of its sweep at which a group is measured. The wait also gives it noise to go by.
double measuring_delay(const Plan& plan) { return std::max(Grouping(plan, Device::cpu()).lag(), 1.0); }

/// The level-0 samples that the channels' pyramid takes in: the data, and zeros up to a whole coarsest sample.
std::int64_t padded_length(const Plan& plan, std::int64_t samples) {
    return round_up(samples, std::max<std::int64_t>(plan.chunk, std::int64_t{1} << plan.top()));
}

/// A step of a pipeline that takes the blocks in order. While it waits for its own loops it takes up no other step.
template <class In, class Out, class Work>
tbb::filter<In, Out> in_order(Work work) {
    return {tbb::filter_mode::serial_in_order, [work](auto&& block) -> Out {
                return tbb::this_task_arena::isolate([&] { return work(std::forward<decltype(block)>(block)); });
            }};
}

}  // namespace

/// One pass over a stretch, from packed spectra to the finest level of the channels' pyramid.
class Engine::Front {
public:
    Front(Engine& engine, Stretch& stretch) : engine_(engine), stretch_(stretch) {}
    Front(const Front&) = delete;
    Front& operator=(const Front&) = delete;
    ~Front() { engine_.conditioner_.stop(); }

    void start(std::span<const MaskedRegion> mask) {
        const Stopwatch stopwatch(condition_s);
        engine_.conditioner_.start(stretch_, mask);
        engine_.cleaner_.start();
    }

    /// Cleans a further block, and says what was left out of it. Past the end it only moves on.
    Progress next() {
        const Ring& finest = engine_.channels_[0];
        const int block = engine_.sizes_.block;
        stretch_.await(conditioned_ + block);
        Progress progress{.first = position_, .end = padded_length(engine_.plan_, stretch_.samples)};
        progress.masks.end = position_ + block;
        if (position_ < progress.end) {
            const std::int64_t goal = std::min(conditioned_ + block, progress.end + engine_.cleaner_.lag());
            while (conditioned_ < goal) {
                const Stopwatch stopwatch(condition_s);
                const Masks piece = engine_.conditioner_.next(finest, engine_.cleaner_.groups(), goal - conditioned_);
                engine_.cleaner_.add(piece);
                conditioned_ = piece.end;
            }
            stretch_.source->release(stretch_.first + std::min(conditioned_, stretch_.samples));
            const Stopwatch stopwatch(clean_s);
            progress.masks = engine_.cleaner_.finish(finest);
            if (engine_.lanes_.middle != engine_.lanes_.front) engine_.lanes_.front->wait();
        }
        position_ = progress.masks.end;
        return progress;
    }

    /// Carries a block up the pyramid.
    void build(const Progress& progress, kernels::Backend& lane) const {
        if (progress.first < progress.end) engine_.channels_.build(lane, progress.first, progress.masks.end);
    }

    double condition_s = 0, clean_s = 0;

private:
    Engine& engine_;
    Stretch& stretch_;
    std::int64_t position_ = 0, conditioned_ = 0;
};

Engine::Engine(const Plan& plan, const Sizes& sizes, int threads, Lanes lanes, Arena arena)
    : plan_(plan),
      sizes_(sizes),
      in_flight_(sizes.duty == Duty::file ? std::min(threads, 3) : 1),
      lanes_(std::move(lanes)),
      arena_(std::move(arena)),
      conditioner_(plan, sizes, threads, arena_),
      cleaner_(plan, sizes, arena_),
      dedisperser_(plan, sizes, lanes_.middle.get(), arena_),
      measurer_(plan, measuring_delay(plan), arena_),
      alert_measurer_(plan, Alerter::ahead_s, arena_),
      channels_(make_channels()) {}

/// Each level keeps what the oldest group still to be measured may read, or else all the data if they are fewer.
Pyramid Engine::make_channels() {
    const double waiting_s =
        dedisperser_.lag() +
        (sizes_.duty == Duty::alerts ? Alerter::wait_s : measurer_.ahead() + Triage::window_s(plan_));
    const std::int64_t in_flight = std::int64_t{in_flight_} * sizes_.block;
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

Summary Engine::search(Stretch stretch, std::span<const MaskedRegion> mask, Device device, Sink& sink,
                       Journal* journal) {
    Front front(*this, stretch);
    front.start(mask);
    dedisperser_.start(channels_);
    lanes_.middle->wait();
    std::optional<Alerter> alerter;
    std::optional<Back> back;
    if (sizes_.duty != Duty::file && plan_.settings.one_pass) {
        alerter.emplace(plan_, stretch, Gauge(plan_, alert_measurer_, *lanes_.back, channels_), sink);
    }
    if (sizes_.duty != Duty::alerts) {
        back.emplace(plan_, stretch, device, Gauge(plan_, measurer_, *lanes_.back, channels_), conditioner_.bandpass(),
                     sink, journal);
    }

    double dedisperse_s = 0;
    std::atomic<bool> searched = false;
    const auto clean = [&](tbb::flow_control& control) {
        if (searched) control.stop();
        return searched ? std::nullopt : std::optional(front.next());
    };
    const auto dedisperse = [&](std::optional<Progress> progress) {
        if (searched) return std::optional<Progress>();
        const Stopwatch stopwatch(dedisperse_s);

        front.build(*progress, *lanes_.middle);
        dedisperser_.advance(channels_, *progress);
        if (lanes_.back != lanes_.middle) lanes_.middle->wait();
        searched = std::isinf(progress->complete_until);
        return progress;
    };
    const auto conclude = [&](std::optional<Progress> progress) {
        if (progress && alerter) alerter->take(*progress);
        if (progress && back) back->take(std::move(*progress));
    };
    if (in_flight_ == 1) {
        while (!searched) conclude(dedisperse(front.next()));
    } else {
        using Block = std::optional<Progress>;
        tbb::parallel_pipeline(in_flight_, in_order<void, Block>(clean) & in_order<Block, Block>(dedisperse) &
                                               in_order<Block, void>(conclude));
    }
    if (!back) return {};
    Summary summary = back->finish();
    summary.stage_s.insert(summary.stage_s.begin(), {{"read", conditioner_.reading_s()},
                                                     {"condition", front.condition_s - conditioner_.reading_s()},
                                                     {"clean", front.clean_s},
                                                     {"dedisperse", dedisperse_s}});
    return summary;
}

void Engine::measure(Stretch stretch, std::span<const MaskedRegion> mask, std::vector<Group> groups,
                     const Measured& take) {
    const auto sweep_end = [&](const Group& group) { return plan_.sweep_end(group.best.time, group.best.dm); };
    std::ranges::stable_sort(groups, {}, sweep_end);
    Front front(*this, stretch);
    Gauge gauge(plan_, measurer_, *lanes_.front, channels_);
    front.start(mask);
    for (auto next = groups.begin(); next != groups.end();) {
        const Progress progress = front.next();
        const std::int64_t done = progress.masks.end;
        front.build(progress, *lanes_.front);
        gauge.add(progress);
        const double due = done < progress.end ? static_cast<double>(done) * plan_.tsamp - measurer_.ahead() : HUGE_VAL;
        const auto waiting = std::ranges::lower_bound(next, groups.end(), due, {}, sweep_end);
        take(gauge.measure({next, waiting}), std::min(done, stretch.samples));
        gauge.forget(due);
        next = waiting;
    }
}

}  // namespace hd
