#include "pipeline/search/device/chooser.hpp"

#include <algorithm>

#include "pipeline/search/rig.hpp"

namespace hd {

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

Chooser::Chooser(Settings settings) : settings_(std::move(settings)) {
    if (settings_.device != "auto") start();
}

void Chooser::start() { device_ = std::async(std::launch::async, choose_device, settings_.device); }

std::shared_future<Device> Chooser::device_for(double work) {
    const std::scoped_lock lock(mutex_);
    work_ += work;
    if (!device_.valid() && !is_small(work_, settings_)) start();
    return device_.valid() ? device_ : std::async(std::launch::deferred, Device::cpu).share();
}

}  // namespace hd
