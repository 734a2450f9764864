#include "pipeline/search/searcher.hpp"

#include <spdlog/spdlog.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <format>
#include <future>
#include <optional>

#include "hd/error.hpp"
#include "pipeline/plan/loss.hpp"
#include "pipeline/search/engine.hpp"
#include "pipeline/search/stopwatch.hpp"

namespace hd {
namespace {

constexpr double gibibyte = 1 << 30;

int thread_count(const Settings& settings) {
    const int cores = tbb::info::default_concurrency();
    return settings.threads > 0 ? static_cast<int>(std::min<std::int64_t>(settings.threads, cores)) : cores;
}

Stretch choose_stretch(const Header& header, const Settings& settings) {
    const auto sample = [&](double seconds) {
        return static_cast<std::int64_t>(std::min(seconds / header.tsamp + 1e-6, static_cast<double>(header.samples)));
    };
    if (sample(settings.start) >= header.samples) {
        throw InputError(std::format("{}: start = {} s, but it holds only {:.6g} s. Start earlier.", header.file,
                                     settings.start, header.seconds()));
    }
    const std::int64_t first = sample(settings.start) / 8 * 8;
    const std::int64_t end = settings.duration > 0 ? sample(settings.start + settings.duration) : header.samples;
    constexpr std::int64_t least = 16;
    if (end - first < least) {
        throw InputError(
            std::format("{}: {} spectra are too few to search. Give it at least {}.", header.file, end - first, least));
    }
    return {nullptr, first, end - first};
}

std::size_t bytes_needed(const Plan& plan, const Sizes& sizes, int threads) {
    return Engine(plan, sizes, threads, Arena()).device_bytes();
}

/// The fastest sizes that fit in `limit` bytes, or else the smallest.
Sizes fit_sizes(const Plan& plan, std::int64_t samples, bool gpu, int threads, double limit) {
    Sizes sizes(plan, samples, gpu, threads);
    while (static_cast<double>(bytes_needed(plan, sizes, threads)) > limit && sizes.shrink(plan)) {
    }
    return sizes;
}

/// A GPU's memory is also wanted for grouping, pictures and the runtime.
double usable_bytes(const Settings& settings, bool gpu, double free) {
    if (!gpu) return free;
    return (settings.gpu_memory > 0 ? std::min(free, settings.gpu_memory * gibibyte) : free) - gibibyte / 8;
}

std::unique_ptr<kernels::Backend> make_backend([[maybe_unused]] Device device, [[maybe_unused]] bool urgent) {
#ifdef HODR_WITH_CUDA
    if (device.is_cuda()) return kernels::cuda_backend(device.gpu, urgent);
#endif
    return kernels::cpu_backend();
}

}  // namespace

void with_threads(const Settings& settings, const std::function<void()>& work) {
    tbb::task_arena(thread_count(settings)).execute(work);
}

struct Machine::State {
    explicit State(Settings chosen) : settings(std::move(chosen)), threads(thread_count(settings)), workers(threads) {}

    Settings settings;
    int threads;
    tbb::task_arena workers;
    std::shared_future<Device> wanted;  ///< a GPU's context takes long to create, so that goes on during planning

    std::optional<Plan> plan;
    Device device;
    std::unique_ptr<kernels::Backend> front, back;
    std::optional<Engine> engine;

    void prepare(const Source& source, const Stretch& stretch, std::span<const MaskedRegion> mask);
    void build_engine(const Header& header, std::int64_t samples, Device where);
};

void Machine::State::prepare(const Source& source, const Stretch& stretch, std::span<const MaskedRegion> mask) {
    const Header& header = source.header();
    Band band(header, mask);
    if (!plan || plan->band.row_of != band.row_of || plan->band.freq_mhz != band.freq_mhz ||
        plan->band.delay != band.delay || plan->band.channel_mhz != band.channel_mhz || plan->tsamp != header.tsamp ||
        plan->packing != source.packing() || plan->chunk != chunk_for(header.tsamp, stretch.samples, settings)) {
        engine.reset();
        plan.emplace(header, std::move(band), source.packing(), stretch.samples, settings);
    }
    if (!engine || engine->sizes().longest < stretch.samples) build_engine(header, stretch.samples, wanted.get());
}

void Machine::State::build_engine(const Header& header, std::int64_t samples, Device where) {
    engine.reset();
    device = where;
    front = make_backend(device, false);
    back = make_backend(device, true);
    const double limit = usable_bytes(settings, device.is_cuda(), static_cast<double>(front->free_bytes()));
    const Sizes sizes = fit_sizes(*plan, samples, device.is_cuda(), threads, limit);
    const std::size_t bytes = bytes_needed(*plan, sizes, threads);
    if (static_cast<double>(bytes) <= limit) {
        engine.emplace(*plan, sizes, threads, Arena(*front, bytes));
        return;
    }
    const std::string problem =
        std::format("searching {} needs {:.2f} GiB, and {} has {:.2f} GiB for it", header.file,
                    static_cast<double>(bytes) / gibibyte, describe(device), std::max(limit, 0.0) / gibibyte);
    if (device.is_cuda() && settings.device == "auto") {
        spdlog::info("Using the CPU: {}.", problem);
        return build_engine(header, samples, Device::cpu());
    }
    throw DeviceError(std::format("Too little memory: {}. Lower --dm-max or --width-max{}.", problem,
                                  device.is_cuda() ? ", or use --device cpu" : ""));
}

Machine::Machine(Settings settings) {
    validate(settings);
    state_ = std::make_unique<State>(std::move(settings));
    state_->wanted = std::async(std::launch::async, choose_device, state_->settings.device);
}

Machine::~Machine() = default;

Summary Machine::search(const Source& source, Sink& sink, Journal* journal) {
    State& state = *state_;
    const Header& header = source.header();
    Summary summary;
    double prepare_s = 0;
    double wall_s = 0;
    state.workers.execute([&] {
        const Stopwatch whole(wall_s);
        Stretch stretch = choose_stretch(header, state.settings);
        stretch.source = &source;
        const std::vector<MaskedRegion> mask = user_mask(header, state.settings.zap, state.settings.mask);
        {
            const Stopwatch stopwatch(prepare_s);
            state.prepare(source, stretch, mask);
        }
        const double seconds = static_cast<double>(stretch.samples) * header.tsamp;
        if (state.plan->sweep(state.settings.dm_max) > seconds) {
            spdlog::info(
                "{}: {:.3g} s hold a whole sweep only up to DM {:.4g}; above that, only part of the band is seen.",
                header.file, seconds, seconds / state.plan->sweep(1));
        }
        if (journal != nullptr) journal->begin({stretch.first, stretch.samples, state.plan->trigger, mask});
        summary = state.engine->search(stretch, mask, state.device, *state.back, sink, journal);
    });
    if (summary.seconds_searched == 0) {
        throw InputError(
            std::format("{}: every channel is masked, constant or not a number throughout, so nothing was "
                        "searched. Check the file with hodr info, and any --mask.",
                        header.file));
    }
    summary.device = describe(state.device);
    summary.wall_s = wall_s;
    summary.stage_s.insert(summary.stage_s.begin(), {"prepare", prepare_s});
    return summary;
}

std::string Machine::measure(const Source& source, const Extent& extent, std::vector<Group> groups,
                             const Measured& take) {
    State& state = *state_;
    state.workers.execute([&] {
        const Stretch stretch{&source, extent.first_sample, extent.samples};
        state.prepare(source, stretch, extent.user_mask);
        state.engine->measure(stretch, extent.user_mask, std::move(groups), take);
    });
    return describe(state.device);
}

Searcher::Searcher(Settings settings) : machine_(std::make_unique<Machine>(std::move(settings))) {}

Searcher::~Searcher() = default;

Summary Searcher::search(const Source& source, Sink& sink) { return machine_->search(source, sink, nullptr); }

Forecast forecast(const Header& header, const Packing& packing, const Settings& settings) {
    validate(settings);
    const std::int64_t samples = choose_stretch(header, settings).samples;
    const Plan plan(header, Band(header, user_mask(header, settings.zap, settings.mask)), packing, samples, settings);
    // A GPU that is named is planned for even where there is none, as on a cluster's login node.
    const bool gpu = settings.device == "auto" ? why_unusable(Device::cuda()).empty() : settings.device != "cpu";
    const int threads = thread_count(settings);
    const Sizes sizes = fit_sizes(plan, samples, gpu, threads, usable_bytes(settings, gpu, HUGE_VAL));
    const Engine engine(plan, sizes, threads, Arena());
    Forecast result = describe_plan(plan);
    result.block_samples = sizes.block;
    result.device_bytes = static_cast<std::int64_t>(engine.device_bytes());
    result.host_bytes = engine.host_bytes();
    return result;
}

}  // namespace hd
