#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>

#include "hd/device.hpp"
#include "hd/header.hpp"
#include "hd/settings.hpp"
#include "kernels/queue.hpp"

namespace hd {
namespace kernels {
class Backend;
}

std::shared_ptr<kernels::Backend> make_backend(Device device, kernels::Queue queue = kernels::Queue::own);

int thread_count(const Settings& settings);

/// Does `work` with no more threads than the settings allow.
void with_threads(const Settings& settings, const std::function<void()>& work);

/// Whether the CPU would finish searches of so much work before a GPU had started.
bool is_small(double work, const Settings& settings);

/// What a search costs, in values read.
double work_of(const Header& header, std::int64_t samples, const Settings& settings);

/// Resolves the setting `device`. A GPU takes long to start, so that goes on in the background; and with "auto" it is
/// not started while all the work so far is small.
class DeviceChoice {
public:
    explicit DeviceChoice(Settings settings);

    std::shared_future<Device> device_for(double work);

private:
    void start();

    Settings settings_;
    double work_ = 0;
    std::shared_future<Device> device_;
};

}  // namespace hd
