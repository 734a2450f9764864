#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hd/run.hpp"

namespace hd {

/// An observation's place in a run.
struct Slot {
    Destination destination;
    Watcher& watcher;
    std::size_t index = 0, count = 1;
};

/// The search or the replay of one observation.
struct Job {
    std::string file;
    std::string stem;  ///< names its folder among several
    std::function<void(const Slot&)> run;
    /// If set, says whether the results in a folder are those that run() would make, and may be kept.
    std::function<bool(const std::filesystem::path&)> is_in{};
};

/// Throws if the destination has no name, or holds results that may not be overwritten.
void check_destination(const Destination& destination);

/// Runs one or more jobs as Runner::run describes.
std::vector<Outcome> run_jobs(std::span<const Job> jobs, const Destination& destination, Watcher& watcher);

}  // namespace hd
