#pragma once

#include <future>
#include <mutex>

#include "hd/device.hpp"
#include "hd/header.hpp"
#include "hd/settings.hpp"

namespace hd {

/// Whether the CPU would finish searches of so much work before a GPU had started.
bool is_small(double work, const Settings& settings);

/// What a search costs, in values read.
double work_of(const Header& header, std::int64_t samples, const Settings& settings);

/// Resolves the setting `device`. A GPU takes long to start, so that goes on in the background; and with "auto" it is
/// not started while all the work so far is small. Any thread may call it.
class Chooser {
public:
    explicit Chooser(Settings settings);

    std::shared_future<Device> device_for(double work);

private:
    void start();

    Settings settings_;
    std::mutex mutex_;  ///< guards all that follows
    double work_ = 0;
    std::shared_future<Device> device_;
};

}  // namespace hd
