#include <spdlog/spdlog.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "hd/error.hpp"
#include "hd/search.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/device/choice.hpp"
#include "pipeline/search/engine.hpp"
#include "pipeline/search/plan/loss.hpp"
#include "pipeline/search/score/background.hpp"
#include "pipeline/search/score/model.hpp"

namespace hd {
namespace {

constexpr std::int64_t least_samples = 16;
constexpr double gibibyte = 1 << 30;

void check_length(const Header& header, std::int64_t samples) {
    if (samples >= least_samples) return;
    throw InputError(
        fmt::format("{}: {} spectra are too few to search. Give it at least {}.", header.file, samples, least_samples));
}

/// A GPU's memory is also wanted for grouping, pictures and the runtime.
double usable_bytes(const Settings& settings, bool gpu, double free) {
    if (!gpu) return free;
    return (settings.gpu_memory > 0 ? std::min(free, settings.gpu_memory * gibibyte) : free) - gibibyte / 8;
}

/// An engine that only counts its memory.
Engine dry_engine(const Plan& plan, const Sizes& sizes) {
    return {plan, sizes, thread_count(plan.settings), {}, Arena()};
}

Forecast::Split split_of(const Engine& engine, const Plan& plan) {
    return {static_cast<std::int64_t>(engine.device_bytes()), engine.host_bytes(),
            engine.sizes().stream ? plan.packing.bytes(engine.source_history(), plan.channels) : 0};
}

/// The fastest sizes with which an engine fits the settings and `free` bytes, or else the smallest. A stream also keeps
/// within its `share` of them, as far as the host can relieve it.
Sizes fit_sizes(const Plan& plan, bool stream, std::int64_t samples, bool gpu, double free, double share) {
    const double limit = usable_bytes(plan.settings, gpu, free);
    Sizes sizes(plan, stream, samples, gpu, thread_count(plan.settings));
    const auto bytes = [&] { return static_cast<double>(dry_engine(plan, sizes).device_bytes()); };
    while (bytes() > share && sizes.move_to_host(plan)) {
    }
    while (bytes() > limit && sizes.shrink(plan)) {
    }
    return sizes;
}

/// Whether a plan that was made with these settings suits the stretch.
bool suits(const Plan& plan, const Stretch& stretch, const Band& band, const Settings& settings) {
    const Header& header = stretch.source->header();
    return plan.band.row_of == band.row_of && plan.band.freq_mhz == band.freq_mhz && plan.band.delay == band.delay &&
           plan.band.channel_mhz == band.channel_mhz && plan.tsamp == header.tsamp &&
           plan.packing == stretch.source->packing() && plan.chunk == chunk_for(header.tsamp, stretch.samples()) &&
           static_cast<const Limits&>(plan) == Limits(header, settings);
}

/// Live beams of one set-up all begin at once, and share a plan.
std::shared_ptr<const Plan> plan_for(const Stretch& stretch, Band band, const Settings& settings) {
    const Source& source = *stretch.source;
    const auto make = [&] {
        return std::make_shared<const Plan>(source.header(), std::move(band), source.packing(), stretch.samples(),
                                            settings);
    };
    if (source.header().samples != endless) return make();
    static std::mutex planning;
    static std::vector<std::weak_ptr<const Plan>> plans;
    const std::scoped_lock lock(planning);
    std::erase_if(plans, [](const auto& plan) { return plan.expired(); });
    for (const auto& other : plans) {
        std::shared_ptr<const Plan> plan = other.lock();
        const auto agrees = [&](const Setting& one) { return one.items(plan->settings) == one.items(settings); };
        if (plan && suits(*plan, stretch, band, settings) && std::ranges::all_of(all_settings(), agrees)) return plan;
    }
    std::shared_ptr<const Plan> plan = make();
    plans.push_back(plan);
    return plan;
}

}  // namespace

Stretch choose_stretch(const Header& header, const Settings& settings, const Source* source) {
    const auto sample = [&](double seconds) {
        return static_cast<std::int64_t>(std::min(seconds / header.tsamp + 1e-6, static_cast<double>(header.samples)));
    };
    if (sample(settings.start) >= header.samples) {
        throw InputError(fmt::format("{}: start = {} s, but it holds only {:.6g} s. Start earlier.", header.file,
                                     settings.start, header.seconds()));
    }
    const std::int64_t first = std::max(sample(settings.start) / 8 * 8, source != nullptr ? source->first() : 0);
    const std::int64_t end = settings.duration > 0 ? sample(settings.start + settings.duration) : header.samples;
    check_length(header, end - first);
    return {source, first, end};
}

/// Threads, a plan and an engine, kept from one observation to the next while they suit.
struct Searcher::State {
    explicit State(Settings chosen) : settings(std::move(chosen)), threads(thread_count(settings)), choice(settings) {}

    /// Throws DeviceError if the engine cannot fit.
    void prepare(const Stretch& stretch, std::span<const MaskedRegion> mask) {
        const Header& header = stretch.source->header();
        const std::shared_future<Device> chosen = choice.device_for(work_of(header, stretch.samples(), settings));
        Band band(header, mask);
        if (!plan || !suits(*plan, stretch, band, settings)) {
            engine.reset();
            plan = plan_for(stretch, std::move(band), settings);
        }
        if (!engine || engine->sizes().longest < stretch.samples() ||
            engine->sizes().stream != (header.samples == endless) || chosen.get() != wanted) {
            wanted = chosen.get();
            build_engine(stretch, wanted);
        }
    }

    /// A file's short kernels go ahead of its long ones.
    Engine::Queues make_queues(Device where, bool stream) {
        using enum kernels::Queue;
        if (!stream) return {make_backend(where, urgent), make_backend(where), make_backend(where, urgent)};
        const auto queue = expected && where == wanted ? std::exchange(expected, nullptr) : make_backend(where, live);
        return {queue, queue, queue};
    }

    void build_engine(const Stretch& stretch, Device where) {
        engine.reset();
        device = where;
        const bool stream = stretch.source->header().samples == endless;
        Engine::Queues queues = make_queues(where, stream);
        static std::mutex reserving;  // or two engines would count on the same free memory
        std::unique_lock lock(reserving);
        const auto free = static_cast<double>(queues.conditioning->free_bytes());
        const double limit = usable_bytes(settings, where.is_cuda(), free);
        const Sizes sizes = fit_sizes(*plan, stream, stretch.samples(), where.is_cuda(), free, share);
        const Engine dry = dry_engine(*plan, sizes);
        const std::size_t bytes = dry.device_bytes();
        if (static_cast<double>(bytes) <= limit) {
            if (stream && check) check(*stretch.source, split_of(dry, *plan));
            Arena arena(*queues.conditioning, dry.arena_bytes());
            queues.searching->reserve_scratch(dry.scratch_bytes());
            lock.unlock();
            engine =
                std::make_unique<Engine>(*plan, sizes, thread_count(settings), std::move(queues), std::move(arena));
            return;
        }
        lock.unlock();
        const std::string problem =
            fmt::format("searching {} needs {:.2f} GiB, and {} has {:.2f} GiB for it", stretch.source->header().file,
                        static_cast<double>(bytes) / gibibyte, describe(where), std::max(limit, 0.0) / gibibyte);
        if (where.is_cuda() && settings.device == "auto") {
            spdlog::info("Using the CPU: {}.", problem);
            return build_engine(stretch, Device::cpu());
        }
        throw MemoryError(fmt::format("Too little memory: {}. Lower --dm-max or --width-max{}.", problem,
                                      where.is_cuda() ? ", or use --device cpu" : ""));
    }

    Summary search(const Source& source, std::span<const MaskedRegion> mask, Sink& sink) {
        const Header& header = source.header();
        Stretch stretch = choose_stretch(header, settings, &source);
        double prepare_s = 0;
        const auto timed_prepare = [&] {
            const Stopwatch stopwatch(prepare_s);
            prepare(stretch, mask);
        };
        timed_prepare();
        if (header.samples == endless) {
            // A stream that proves very short is planned as such a file would be.
            source.hold(engine->source_history());
            source.release(stretch.first);
            stretch.await(stretch.first + std::int64_t{least_chunks / 2} * plan->chunk);
            check_length(header, stretch.samples());
            timed_prepare();
        }
        if (const double seconds = static_cast<double>(stretch.samples()) * header.tsamp;
            plan->sweep(plan->dm_max) > seconds) {
            spdlog::info(
                "{}: {:.3g} s hold a whole sweep only up to DM {:.4g}; above that, only part of the band is seen.",
                header.file, seconds, seconds / plan->sweep(1) + plan->removed_dm);
        }
        Summary summary = engine->search(stretch, mask, device, sink);
        summary.stage_s.insert(summary.stage_s.begin(), {"prepare", prepare_s});
        return summary;
    }

    Settings settings;
    tbb::task_arena threads;
    DeviceChoice choice;
    Device wanted, device;  ///< they differ if a GPU was too small
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<kernels::Backend> expected;  ///< for a stream that has not begun
    double share = HUGE_VAL;                     ///< bytes of the device that a stream should keep to
    MemoryCheck check;
    std::unique_ptr<Engine> engine;
};

Searcher::Searcher(Settings settings) {
    validate(settings);
    ScoreModel::load(settings.weights);
    state_ = std::make_unique<State>(std::move(settings));
}

Searcher::~Searcher() = default;

Summary Searcher::search(const Source& source, Sink& sink) {
    double wall_s = 0;
    Summary summary = state_->threads.execute([&] {
        const Stopwatch stopwatch(wall_s);
        const Settings& settings = state_->settings;
        const std::vector<MaskedRegion> mask = user_mask(source.header(), settings.zap, settings.mask);
        if (!settings.background) return state_->search(source, mask, sink);
        return search_with_background(source, mask, sink, ScoreModel::load(settings.weights),
                                      std::bind_front(&State::search, state_.get()));
    });
    summary.wall_s = wall_s;
    if (summary.seconds_searched == 0) {
        throw NothingSearched(
            fmt::format("{}: every channel is masked, constant or not a number throughout, so nothing was "
                        "searched. Check the file with hodr info, and any --mask.",
                        source.header().file));
    }
    return summary;
}

void Searcher::expect_stream(double share_bytes, MemoryCheck check) {
    state_->check = std::move(check);
    state_->share = share_bytes;
    if (state_->settings.device.starts_with("cuda"))
        state_->expected = make_backend(state_->choice.device_for(0).get(), kernels::Queue::live);
}

std::string Searcher::measure(const Source& source, const Extent& extent, const std::vector<Group>& groups,
                              Sink& sink) {
    return state_->threads.execute([&] {
        const Stretch stretch{&source, extent.first_sample, extent.first_sample + extent.samples};
        state_->prepare(stretch, extent.user_mask);
        return state_->engine->search(stretch, extent.user_mask, state_->device, sink, &groups).device;
    });
}

Forecast forecast(const Header& header, const Packing& packing, const Settings& settings) {
    validate(settings);
    const std::int64_t samples = choose_stretch(header, settings, nullptr).samples();
    const Plan plan(header, Band(header, user_mask(header, settings.zap, settings.mask)), packing, samples, settings);
    Forecast result = describe_plan(plan);

    // A GPU that is named is planned for even where there is none, as on a cluster's login node.
    const bool gpu = settings.device == "auto" ? !is_small(work_of(header, samples, settings), settings) &&
                                                     why_unusable(Device::cuda()).empty()
                                               : settings.device != "cpu";
    const bool stream = header.samples == endless;
    Sizes sizes = fit_sizes(plan, stream, samples, gpu, HUGE_VAL, HUGE_VAL);
    result.block_samples = sizes.block;
    const auto split = [&] { return split_of(dry_engine(plan, sizes), plan); };
    const Forecast::Split first = split();
    result.device_bytes = first.device_bytes;
    result.host_bytes = first.host_bytes + first.spectra_bytes;
    if (stream) result.splits.push_back(first);
    while (gpu && sizes.move_to_host(plan)) result.splits.push_back(split());
    return result;
}

}  // namespace hd
