#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "pipeline/results/labels/read_labels.hpp"
#include "pipeline/search/score/training.hpp"

namespace hd {

/// The candidates that have their evidence, and a label or else a verdict of FETCH.
std::vector<Example> labelled_examples(std::span<const LabelledRun> runs);

struct InjectedOptions {
    std::int64_t count = 0;               ///< of bursts, shared among the observations
    std::filesystem::path data_folder{};  ///< where the data files are now, if they were moved
    std::string device = "auto";
    std::int64_t threads = 0;
    /// Is told the share done. An exception ends the work.
    std::function<void(double)> progress = [](double /*share*/) {};
};

/// Searches the data of the runs again with bursts of many shapes added, and returns those that are found, as real,
/// with the candidates of the runs' backgrounds, as false. A background that a run lacks is searched for now.
std::vector<Example> injected_examples(std::span<const std::filesystem::path> stores, const InjectedOptions& options);

}  // namespace hd
