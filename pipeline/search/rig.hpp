#pragma once

#include <tbb/task_arena.h>

#include <memory>

#include "pipeline/search/device/chooser.hpp"
#include "pipeline/search/engine.hpp"

namespace hd {

std::shared_ptr<kernels::Backend> make_backend(Device device, bool urgent = false);

int thread_count(const Settings& settings);

/// The fastest sizes with which an engine fits the settings and `free` bytes, or else the smallest.
Sizes fit_sizes(const Plan& plan, Duty duty, std::int64_t samples, bool gpu, double free);

/// An engine that only counts its memory.
Engine dry_engine(const Plan& plan, const Sizes& sizes);

/// Threads, a plan and an engine, kept from one observation to the next while they suit.
class Rig {
public:
    /// `chooser` must outlive it.
    Rig(Settings settings, Chooser& chooser);

    /// Readies the engine for a stretch. Throws DeviceError if it cannot fit.
    void prepare(const Stretch& stretch, std::span<const MaskedRegion> mask, Duty duty);

    /// Does `work` with the rig's threads.
    template <class Work>
    auto execute(const Work& work) {
        return workers_.execute(work);
    }

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] const Plan& plan() const { return *plan_; }
    [[nodiscard]] Engine& engine() { return *engine_; }
    [[nodiscard]] Device device() const { return device_; }

private:
    void build_engine(const Stretch& stretch, Duty duty, Device where);

    Settings settings_;
    tbb::task_arena workers_;
    Chooser& chooser_;
    Device wanted_, device_;  ///< they differ if a GPU was too small
    std::unique_ptr<Plan> plan_;
    std::unique_ptr<Engine> engine_;
};

}  // namespace hd
