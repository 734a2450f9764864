#include "pipeline/search/engine.hpp"

#include <tbb/parallel_for.h>
#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <optional>

#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/candidate_finder.hpp"
#include "pipeline/search/condition/raw_spectra.hpp"
#include "pipeline/search/group/grouping.hpp"
#include "pipeline/search/totals.hpp"

namespace hd {
namespace {

/// A block on its way through the engine.
struct Block {
    std::int64_t first = 0, end = 0;  ///< whole chunks
    bool last = false;
    Stretch stretch;  ///< as far as it is known
    std::vector<Cleaner::Reach> reached{};
    std::vector<Hit> previews{};
    std::vector<Dedisperser::Progress> progress{};
    std::vector<double> due{};  ///< [scale]: groups whose sweeps end before this can be measured
    std::vector<LearntNoise> learnt{};
    Records records{};
};

/// A step of a pipeline that takes the blocks in order. While it waits for its own loops it takes up no other step.
template <class In, class Out, class Work>
tbb::filter<In, Out> in_order(Work work) {
    return {tbb::filter_mode::serial_in_order, [work](auto&& block) -> Out {
                return tbb::this_task_arena::isolate([&] { return work(std::forward<decltype(block)>(block)); });
            }};
}

}  // namespace

/// One pass over a stretch.
class Engine::Search {
public:
    Search(Engine& engine, Stretch stretch, Device device, Sink& sink, const std::vector<Group>* given)
        : engine_(engine),
          plan_(engine.plan_),
          stretch_(stretch),
          sink_(sink),
          given_(given),
          noise_kept_s_(engine.lengths_.wait_s(plan_.top()) +
                        Cleaner::window(plan_.levels.back().sample_s) * plan_.levels.back().sample_s +
                        engine.sizes_.block * plan_.tsamp),
          noise_(plan_),
          grouping_(plan_, device),
          finder_(plan_, engine.sizes_.stream, std::bind_front(&Search::measure, this)) {}
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    ~Search() {
        engine_.conditioner_.stop();
        const Queues& queues = engine_.queues_;
        for (const auto& queue : {queues.conditioning, queues.searching, queues.measuring}) queue->discard();
    }

    void start(std::span<const MaskedRegion> mask, Device device) {
        const Stopwatch stopwatch(condition_s_);
        for (int level = 0; level <= plan_.top(); ++level) {
            const std::int64_t first = stretch_.first / plan_.chunk * plan_.chunk >> level;
            engine_.pyramid_[level].channels.zero(*engine_.queues_.conditioning, first - Lengths::margin, first);
        }
        engine_.conditioner_.start(stretch_, mask, engine_.host_.chunks());
        engine_.host_.start(stretch_.first);
        skewness_ = measure_skewness(*stretch_.source, stretch_.first, stretch_.end);
        engine_.cleaner_.start(stretch_.first);
        engine_.dedisperser_.start(stretch_.first, skewness_, given_ == nullptr);
        const Extent extent{stretch_.first,
                            stretch_.samples(),
                            plan_.trigger,
                            {mask.begin(), mask.end()},
                            engine_.conditioner_.bandpass(),
                            describe(device)};
        totals_.emplace(stretch_.source->header(), extent);
        sink_.begin(extent);
        if (given_ != nullptr) waiting_ = *given_;
    }

    Block condition() {
        Block block{.first = engine_.conditioner_.position(), .stretch = {}};
        {
            const Stopwatch stopwatch(condition_s_);
            block.last = !engine_.conditioner_.next(engine_.pyramid_, block.records);
        }
        block.end = engine_.conditioner_.position();
        block.stretch = stretch_;
        if (block.last) finished = true;

        const Stopwatch stopwatch(clean_s_);
        const Queues& queues = engine_.queues_;
        halve_pyramid(*queues.conditioning, plan_, engine_.pyramid_, block.first, block.end, block.last);
        block.learnt = engine_.cleaner_.learn(engine_.pyramid_, block.end, block.last, block.records.noise);
        block.reached = engine_.cleaner_.reaches();
        if (queues.conditioning != queues.searching) queues.conditioning->wait();
        return block;
    }

    Block find_hits(Block block) {
        const Stopwatch stopwatch(dedisperse_s_);
        engine_.dedisperser_.advance(engine_.pyramid_, engine_.cleaner_, block.reached, block.last, block.records.hits,
                                     block.previews);
        engine_.host_.copy(*engine_.queues_.searching, engine_.pyramid_, block.end, block.last, block.reached);
        block.progress = engine_.dedisperser_.progress();
        return block;
    }

    Block find_groups(Block block) {
        for (int scale = 0; scale < plan_.scales(); ++scale) {
            const double ahead = Measurer::ahead(plan_.boxcar_s(plan_.top_of(scale)));
            block.due.push_back(block.progress[scale].cleaned_until - ahead);
        }
        if (given_ != nullptr) return block;
        const Stopwatch stopwatch(group_s_);
        grouping_.add(block.records.hits);
        std::vector<std::vector<Group>> closed(plan_.scales());
        tbb::parallel_for(0, plan_.scales(), [&](int scale) {
            grouping_.close(scale, block.progress[scale].hits_until, closed[scale]);
            block.due[scale] = std::min(block.due[scale], grouping_.complete_until(scale));
        });
        for (const std::vector<Group>& groups : closed)
            std::ranges::copy(groups, std::back_inserter(block.records.groups));
        block.records.hits_until = block.progress.back().hits_until;
        return block;
    }

    void find_candidates(Block block) {
        Records& records = block.records;
        measured_stretch_ = block.stretch;
        for (LearntNoise& learnt : block.learnt) noise_.add(std::move(learnt), noise_kept_s_);
        if (given_ != nullptr) return measure_given(block.due, records);
        finder_.take(block.due, records);
        if (!block.last)
            finder_.take_ahead(block.progress, block.previews, std::bind_front(&Search::measure_until, this), records);
        totals_->add(records);
        sink_.take(records);
    }

    [[nodiscard]] Summary summary() const {
        Summary summary = totals_->summary();
        const double read_s = engine_.conditioner_.reading_s();
        summary.stage_s = {{"read", read_s},        {"condition", condition_s_ - read_s},
                           {"clean", clean_s_},     {"dedisperse", dedisperse_s_},
                           {"group", group_s_},     {"measure", finder_.measure_s},
                           {"sift", finder_.sift_s}};
        return summary;
    }

    std::atomic<bool> finished = false;  ///< no further block is wanted

private:
    [[nodiscard]] Measurer::Data data_in(const Stretch& stretch) const {
        return {{*engine_.queues_.measuring, engine_.pyramid_, engine_.host_, stretch}, noise_, skewness_};
    }

    std::vector<Event> measure(std::span<const Group> groups, Records& records) {
        records.measurements = engine_.measurer_.measure(groups, data_in(measured_stretch_));
        std::vector<Event> events;
        for (Measurement& measurement : records.measurements) {
            for (Event& event : measurement.events) {
                event.candidate.event = ++events_;
                events.push_back(event);
            }
        }
        return events;
    }

    std::vector<Measurement> measure_until(std::span<const Group> groups, double until_s) {
        Stretch so_far = measured_stretch_;
        so_far.end = std::min(so_far.end, static_cast<std::int64_t>(until_s / plan_.tsamp));
        return engine_.measurer_.measure(groups, data_in(so_far));
    }

    void measure_given(std::span<const double> due, const Records& read) {
        const auto ready = std::ranges::partition(waiting_, [&](const Group& group) {
            const Hit& hit = group.best;
            return plan_.sweep_end(hit.time, hit.dm) >= due[plan_.scale_of(plan_.level_of(hit.width))];
        });
        Records records{.end_sample = read.end_sample};
        measure(ready, records);
        waiting_.erase(ready.begin(), ready.end());
        if (waiting_.empty()) finished = true;
        sink_.take(records);
    }

    Engine& engine_;
    const Plan& plan_;
    Stretch stretch_, measured_stretch_;  ///< as the first and the last step know it
    Sink& sink_;
    const std::vector<Group>* given_;
    std::vector<Group> waiting_;  ///< of those
    float skewness_ = 0;
    double noise_kept_s_;
    NoiseHistory noise_;
    Grouping grouping_;
    CandidateFinder finder_;
    std::optional<Totals> totals_;
    std::int64_t events_ = 0;
    double condition_s_ = 0, clean_s_ = 0, dedisperse_s_ = 0, group_s_ = 0;
};

Engine::Engine(const Plan& plan, const Sizes& sizes, int threads, Queues queues, Arena arena)
    : plan_(plan),
      sizes_(sizes),
      queues_(std::move(queues)),
      arena_(std::move(arena)),
      conditioner_(plan, sizes, threads, arena_),
      cleaner_(plan, sizes, queues_.conditioning.get(), arena_),
      dedisperser_(plan, sizes, queues_.searching.get(), arena_),
      measurer_(plan, sizes, arena_),
      pyramid_(make_pyramid()),
      host_(plan, lengths_, arena_.backend() != nullptr) {
    if (!queues_.searching) return;
    queues_.searching->reserve_scratch(dedisperser_.scratch_bytes());
    queues_.conditioning->wait();  // for the arena, which the other queues use too
}

Pyramid Engine::make_pyramid() {
    const kernels::CoarseLayout layout = plan_.band.layout();
    Pyramid pyramid;
    for (int level = 0; level <= plan_.top(); ++level) {
        if (plan_.uses(level) && level >= sizes_.host_levels) {
            const std::vector<std::int64_t> kept = lengths_.measured(level);
            pyramid.emplace_back(arena_, layout, kept, kept);
        } else {
            pyramid.emplace_back(arena_, layout, lengths_.searched(level),
                                 std::vector(plan_.uses(level) ? layout.channels() : 0, lengths_.cleaned(level)));
        }
    }
    return pyramid;
}

Summary Engine::search(Stretch stretch, std::span<const MaskedRegion> mask, Device device, Sink& sink,
                       const std::vector<Group>* given) {
    Search search(*this, stretch, device, sink, given);
    search.start(mask, device);
    if (sizes_.in_flight == 1) {
        while (!search.finished) search.find_candidates(search.find_groups(search.find_hits(search.condition())));
    } else {
        const auto condition = [&](tbb::flow_control& control) {
            if (!search.finished) return search.condition();
            control.stop();
            return Block();
        };
        tbb::parallel_pipeline(sizes_.in_flight,
                               in_order<void, Block>(condition) &
                                   in_order<Block, Block>(std::bind_front(&Search::find_hits, &search)) &
                                   in_order<Block, Block>(std::bind_front(&Search::find_groups, &search)) &
                                   in_order<Block, void>(std::bind_front(&Search::find_candidates, &search)));
    }
    return search.summary();
}

}  // namespace hd
