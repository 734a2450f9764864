#include "pipeline/search/engine.hpp"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <cmath>

#include "pipeline/clean/ledger.hpp"
#include "pipeline/search/stopwatch.hpp"
#include "pipeline/search/triage.hpp"
#include "pipeline/sift/sifter.hpp"

namespace hd {
namespace {

using kernels::round_up;

/// What the front hands to the back after each block.
struct Progress {
    Masks masks;
    std::vector<Hit> hits;
    double complete_until = 0;
};

Grouper make_grouper(const Plan& plan, Device device) {
    return {parse_group_method(plan.settings.group), plan.tolerances(), device, plan.group_limits()};
}

/// Seconds after the end of its sweep at which a group is measured. The wait also gives it noise to go by.
double measuring_delay(const Plan& plan) { return std::max(make_grouper(plan, Device::cpu()).lag(), 1.0); }

/// The level-0 samples that the channels' pyramid takes in: the data, and zeros up to a whole coarsest sample.
std::int64_t padded_length(const Plan& plan, std::int64_t samples) {
    return round_up(samples, std::max<std::int64_t>(plan.chunk, std::int64_t{1} << plan.top()));
}

}  // namespace

class Engine::Back {
public:
    Back(Engine& engine, const Stretch& stretch, Device device, kernels::Backend& backend, Sink& sink)
        : plan_(engine.plan_),
          measurer_(engine.measurer_),
          stretch_(stretch),
          sink_(sink),
          coverage_(plan_.band.group_count()),
          data_{backend, engine.channels_, coverage_, padded_length(plan_, stretch.samples)},
          ledger_(plan_, stretch),
          grouper_(make_grouper(plan_, device)),
          triage_(plan_),
          sifter_(plan_.band, {plan_.sweep(plan_.settings.dm_max), plan_.group_limits().width_max,
                               plan_.tells_dm() ? Plan::local_dm : -1}) {}

    void take(const Progress& progress) {
        summary_.hits += std::ssize(progress.hits);
        record(ledger_.add(progress.masks));
        coverage_.add(progress.masks);
        sifter_.add_impulses(progress.masks.impulses);
        {
            const Stopwatch stopwatch(group_s_);
            grouper_.add(progress.hits);
            const std::vector<Group> groups = grouper_.close(progress.complete_until);
            summary_.groups += std::ssize(groups);
            triage_.add(groups);
        }
        const double due = progress.complete_until - measurer_.ahead();
        {
            const Stopwatch stopwatch(measure_s_);
            std::vector<Event> crowded;
            sifter_.add(measurer_.measure(triage_.close(due, crowded), data_));
            sifter_.add(std::move(crowded));
        }
        const Stopwatch stopwatch(sift_s_);
        const double measured_until = due - Triage::window_s;
        for (Candidate& candidate : sifter_.close(measured_until - measurer_.reach())) deliver(candidate);
        if (std::isfinite(due)) {
            coverage_.forget(static_cast<std::int64_t>(measured_until / plan_.tsamp) -
                             ((measurer_.history(plan_.top()) + 2) << plan_.top()));
        }
        sink_.progress(std::min(progress.masks.end, stretch_.samples), stretch_.samples);
    }

    Summary finish() {
        record(ledger_.finish(summary_));
        summary_.stage_s = {{"group", group_s_}, {"measure", measure_s_}, {"sift", sift_s_}};
        return summary_;
    }

private:
    void record(const std::vector<MaskedRegion>& regions) {
        if (!regions.empty()) sink_.masked(regions);
    }

    void deliver(Candidate& candidate) {
        const double start = static_cast<double>(stretch_.first) * plan_.tsamp;
        candidate.time_s += start;
        candidate.cutout.first_s += start;
        ++(candidate.reason.empty() ? summary_.accepted : summary_.rejected);
        candidate.id = summary_.accepted + summary_.rejected;
        sink_.candidate(candidate);
    }

    const Plan& plan_;
    Measurer& measurer_;
    Stretch stretch_;
    Sink& sink_;
    Coverage coverage_;
    Measurer::Data data_;
    Ledger ledger_;
    Grouper grouper_;
    Triage triage_;
    Sifter sifter_;
    Summary summary_;
    double group_s_ = 0, measure_s_ = 0, sift_s_ = 0;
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
                       kernels::Backend& back_backend, Sink& sink) {
    kernels::Backend& backend = *arena_.backend();
    const std::int64_t end = padded_length(plan_, stretch.samples);
    Back back(*this, stretch, device, back_backend, sink);
    Progress handed_over;
    tbb::task_group behind;
    double condition_s = 0;
    double clean_s = 0;
    double dedisperse_s = 0;
    try {
        {
            const Stopwatch stopwatch(condition_s);
            conditioner_.start(stretch, mask);
        }
        cleaner_.start();
        dedisperser_.start(channels_, end);
        std::int64_t conditioned = 0;
        for (std::int64_t position = 0; !std::isinf(dedisperser_.complete_until());) {
            Progress progress;
            progress.masks.end = position + sizes_.block;
            if (position < end) {
                const std::int64_t goal = std::min(conditioned + sizes_.block, end + cleaner_.lag());
                while (conditioned < goal) {
                    const Stopwatch stopwatch(condition_s);
                    const Masks piece = conditioner_.next(channels_[0], goal - conditioned);
                    cleaner_.add(channels_[0], piece);
                    conditioned = piece.end;
                }
                const Stopwatch stopwatch(clean_s);
                progress.masks = cleaner_.finish(channels_[0]);
            }
            {
                const Stopwatch stopwatch(dedisperse_s);
                if (position < end) channels_.build(backend, position, progress.masks.end);
                position = progress.masks.end;
                dedisperser_.add(progress.masks);
                dedisperser_.advance(channels_, position, progress.hits);
                progress.complete_until = dedisperser_.complete_until();
                backend.wait();
            }
            behind.wait();
            handed_over = std::move(progress);
            behind.run([&] { back.take(handed_over); });
            if (!overlap_) behind.wait();
        }
        behind.wait();
    } catch (...) {
        conditioner_.stop();
        behind.wait();
        throw;
    }
    conditioner_.stop();
    Summary summary = back.finish();
    summary.stage_s.insert(summary.stage_s.begin(), {{"read", conditioner_.reading_s()},
                                                     {"condition", condition_s - conditioner_.reading_s()},
                                                     {"clean", clean_s},
                                                     {"dedisperse", dedisperse_s}});
    return summary;
}

}  // namespace hd
