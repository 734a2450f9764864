#include "pipeline/search/rig.hpp"

#include <spdlog/spdlog.h>
#include <tbb/info.h>

#include <mutex>

#include "hd/error.hpp"

namespace hd {
namespace {

constexpr double gibibyte = 1 << 30;
/// Two passes that clean differently give a hit different S/N. With this much less, the alerts' pass has the other's.
constexpr double alert_margin = 0.25;

/// A GPU's memory is also wanted for grouping, pictures and the runtime.
double usable_bytes(const Settings& settings, bool gpu, double free) {
    if (!gpu) return free;
    return (settings.gpu_memory > 0 ? std::min(free, settings.gpu_memory * gibibyte) : free) - gibibyte / 8;
}

/// A file's short kernels go ahead of its long ones, and a stream's alerts ahead of its candidates.
Engine::Lanes make_lanes(Device device, Duty duty) {
    if (duty == Duty::file) return {make_backend(device, true), make_backend(device), make_backend(device, true)};
    const auto lane = make_backend(device, duty == Duty::alerts);
    return {lane, lane, lane};
}

}  // namespace

std::shared_ptr<kernels::Backend> make_backend([[maybe_unused]] Device device, [[maybe_unused]] bool urgent) {
#ifdef HODR_WITH_CUDA
    if (device.is_cuda()) return kernels::cuda_backend(device.gpu, urgent);
#endif
    return kernels::cpu_backend();
}

int thread_count(const Settings& settings) {
    const int cores = tbb::info::default_concurrency();
    return settings.threads > 0 ? static_cast<int>(std::min<std::int64_t>(settings.threads, cores)) : cores;
}

Engine dry_engine(const Plan& plan, const Sizes& sizes) {
    return {plan, sizes, thread_count(plan.settings), {}, Arena()};
}

Sizes fit_sizes(const Plan& plan, Duty duty, std::int64_t samples, bool gpu, double free) {
    const double limit = usable_bytes(plan.settings, gpu, free);
    Sizes sizes(plan, duty, samples, gpu, thread_count(plan.settings));
    while (static_cast<double>(dry_engine(plan, sizes).device_bytes()) > limit && sizes.shrink(plan)) {
    }
    return sizes;
}

Rig::Rig(Settings settings, Chooser& chooser)
    : settings_(std::move(settings)), workers_(thread_count(settings_)), chooser_(chooser) {}

void Rig::prepare(const Stretch& stretch, std::span<const MaskedRegion> mask, Duty duty) {
    const Header& header = stretch.source->header();
    const Packing& packing = stretch.source->packing();
    const std::shared_future<Device> wanted = chooser_.device_for(work_of(header, stretch.samples, settings_));
    Band band(header, mask);
    if (!plan_ || plan_->band.row_of != band.row_of || plan_->band.freq_mhz != band.freq_mhz ||
        plan_->band.delay != band.delay || plan_->band.channel_mhz != band.channel_mhz ||
        plan_->tsamp != header.tsamp || plan_->packing != packing ||
        plan_->chunk != chunk_for(header.tsamp, stretch.samples, settings_)) {
        engine_.reset();
        plan_ = std::make_unique<Plan>(header, std::move(band), packing, stretch.samples, settings_);
        if (duty == Duty::alerts) plan_->trigger -= alert_margin;
    }
    if (!engine_ || engine_->sizes().longest < stretch.samples || engine_->sizes().duty != duty ||
        wanted.get() != wanted_) {
        wanted_ = wanted.get();
        build_engine(stretch, duty, wanted_);
    }
}

void Rig::build_engine(const Stretch& stretch, Duty duty, Device where) {
    engine_.reset();
    device_ = where;
    Engine::Lanes lanes = make_lanes(where, duty);
    static std::mutex reserving;  // or two engines would count on the same free memory
    std::unique_lock lock(reserving);
    const auto free = static_cast<double>(lanes.front->free_bytes());
    const double limit = usable_bytes(settings_, where.is_cuda(), free);
    const Sizes sizes = fit_sizes(*plan_, duty, stretch.samples, where.is_cuda(), free);
    const std::size_t bytes = dry_engine(*plan_, sizes).device_bytes();
    if (static_cast<double>(bytes) <= limit) {
        Arena arena(*lanes.front, bytes);
        lock.unlock();
        engine_ = std::make_unique<Engine>(*plan_, sizes, thread_count(settings_), std::move(lanes), std::move(arena));
        return;
    }
    lock.unlock();
    const std::string problem =
        fmt::format("searching {} needs {:.2f} GiB, and {} has {:.2f} GiB for it", stretch.source->header().file,
                    static_cast<double>(bytes) / gibibyte, describe(where), std::max(limit, 0.0) / gibibyte);
    if (where.is_cuda() && settings_.device == "auto") {
        spdlog::info("Using the CPU: {}.", problem);
        return build_engine(stretch, duty, Device::cpu());
    }
    throw MemoryError(fmt::format("Too little memory: {}. Lower --dm-max or --width-max{}.", problem,
                                  where.is_cuda() ? ", or use --device cpu" : ""));
}

}  // namespace hd
