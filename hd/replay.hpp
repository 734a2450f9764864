#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "hd/run.hpp"

namespace hd {

struct ReplayOptions {
    /// Is given each run's stored settings, and returns those to replay it with.
    std::function<Settings(const Settings&)> change = [](const Settings& stored) { return stored; };
    /// Where the data files are now, if they were moved or copied.
    std::filesystem::path data_folder{};

    // For other tools' tables; 0 if not known.
    double tsamp = 0;  ///< s
    double freq_low_mhz = 0, freq_high_mhz = 0;

    /// Whether to keep the runs that an interrupted replay has finished. The watcher is not told of those again.
    bool resume = true;
};

/// Groups, sifts and thresholds again, as docs/replay.md describes. An input is a run's folder, a run.sqlite, or a
/// table that read_foreign() reads. Results and failures go as they do from Runner::run.
/// A setting that the stored hits cannot honour is a ConfigError.
std::vector<Outcome> replay(std::span<const std::filesystem::path> inputs, const Destination& destination,
                            const ReplayOptions& options, Watcher& watcher);

/// The store of each observation in a run's folder, in order; or `run` itself if it is a file.
/// Throws InputError if there is none, or if one cannot be read by this version.
std::vector<std::filesystem::path> find_stores(const std::filesystem::path& run);

}  // namespace hd
