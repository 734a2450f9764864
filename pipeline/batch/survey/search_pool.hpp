#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hd/device.hpp"
#include "pipeline/batch/survey/batch.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd {

/// The files of each observation, as group_observations() gives them.
using Observations = std::vector<std::vector<std::filesystem::path>>;

/// Searches one observation into its slot's folder.
void search_into(const Slot& slot, Searcher& searcher, const Source& source, const Provenance& provenance);

/// A job for each observation, which calls `run` with its number.
std::vector<Job> search_jobs(const Observations& observations, const Settings& settings,
                             const std::function<void(std::size_t, const Slot&)>& run);

/// What decides how many observations are searched at once.
struct Workload {
    std::vector<std::int64_t> bytes;  ///< of each observation
    std::vector<Device> gpus;         ///< that the settings allow
    int cores = 1;                    ///< likewise
    std::int64_t memory = 0;          ///< that one search needs
    std::int64_t gpu_memory = 0;      ///< that each GPU has free, at least
};

/// The settings of each searcher: one to six for each GPU, or on the CPU several with few threads if the files are
/// short.
std::vector<Settings> worker_settings(const Settings& settings, const Workload& load);

/// The searchers that search a run's observations. Each keeps its plan and memory from one to the next.
class SearchPool {
public:
    /// `own` does the work unless more are prepared. All three must outlive it.
    SearchPool(const Settings& settings, Searcher& own, const Observations& observations);
    SearchPool(const SearchPool&) = delete;
    SearchPool& operator=(const SearchPool&) = delete;
    ~SearchPool() = default;

    [[nodiscard]] std::span<const Job> jobs() const { return jobs_; }

    /// Makes as many searchers ready as suit these jobs and this computer, and returns their number.
    std::size_t prepare_for(std::span<const std::size_t> which);
    /// Makes one ready for each of `settings`.
    std::size_t prepare(std::span<const Settings> settings);

private:
    /// Of those `jobs` that can be opened; null if none can.
    [[nodiscard]] std::unique_ptr<Source> open_largest(std::vector<std::size_t> jobs,
                                                       const std::vector<std::int64_t>& bytes) const;

    const Settings& settings_;
    Searcher& own_;
    std::vector<Job> jobs_;
    std::vector<std::unique_ptr<Searcher>> searchers_;
};

}  // namespace hd
