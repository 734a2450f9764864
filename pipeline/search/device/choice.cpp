#include "pipeline/search/device/choice.hpp"

#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "kernels/backend.hpp"

namespace hd {

std::shared_ptr<kernels::Backend> make_backend([[maybe_unused]] Device device, [[maybe_unused]] kernels::Queue queue) {
#ifdef HODR_WITH_CUDA
    if (device.is_cuda()) return kernels::cuda_backend(device.gpu, queue);
#endif
    return kernels::cpu_backend();
}

int thread_count(const Settings& settings) {
    const int cores = tbb::info::default_concurrency();
    return settings.threads > 0 ? static_cast<int>(std::min<std::int64_t>(settings.threads, cores)) : cores;
}

void with_threads(const Settings& settings, const std::function<void()>& work) {
    tbb::task_arena(thread_count(settings)).execute(work);
}

bool is_small(double work, const Settings& settings) {
    constexpr double per_thread = 1e7;
    return work < per_thread * std::min(thread_count(settings), 16);
}

/// The sweeps that run off the end are searched too, but mostly at coarse levels.
double work_of(const Header& header, std::int64_t samples, const Settings& settings) {
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    const double sweep = settings.dm_max * delay_per_dm(low, high) / header.tsamp;
    return header.channels() * (static_cast<double>(samples) + sweep / 8);
}

DeviceChoice::DeviceChoice(Settings settings) : settings_(std::move(settings)) {
    if (settings_.device != "auto") start();
}

void DeviceChoice::start() { device_ = std::async(std::launch::async, choose_device, settings_.device); }

std::shared_future<Device> DeviceChoice::device_for(double work) {
    work_ += work;
    if (!device_.valid() && !is_small(work_, settings_)) start();
    return device_.valid() ? device_ : std::async(std::launch::deferred, Device::cpu).share();
}

}  // namespace hd
