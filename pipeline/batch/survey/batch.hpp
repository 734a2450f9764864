#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hd/error.hpp"
#include "hd/run.hpp"
#include "pipeline/results/tables/results.hpp"

namespace hd {

/// The folder, among those of the observations, in which a cluster's jobs keep their plan and logs.
inline constexpr std::string_view cluster_name = "hodr-slurm";

/// The search or the replay of one observation.
struct Job {
    std::string file;
    std::string stem;  ///< names its folder among several
    std::function<void(const Slot&)> run;
    /// If it has these, results that were made from the same are kept, and the files are read ahead.
    std::shared_ptr<const Settings> settings{};
    std::vector<std::filesystem::path> files{};
};

/// Is told which jobs are to run, and returns the number of workers that it has made ready for them.
using PrepareWorkers = std::function<std::size_t(std::span<const std::size_t>)>;

/// Jobs that have a folder each, and one table above those. Several processes may each run some of the jobs.
class Batch {
public:
    /// `jobs` must outlive it. Even where it may overwrite, it keeps fitting results that were made after `begun`.
    Batch(std::span<const Job> jobs, Destination destination,
          std::filesystem::file_time_type begun = std::filesystem::file_time_type::max());

    [[nodiscard]] std::filesystem::path folder(std::size_t job) const;
    /// Throws OutputError if other results are in its way.
    [[nodiscard]] bool is_finished(std::size_t job) const;
    /// The jobs that are still to run. Throws OutputError if other results are in their way, or in that of the table.
    [[nodiscard]] std::vector<std::size_t> unfinished() const;

    /// Runs some jobs, `workers` at a time. One that cannot be read, or needs too much memory, is logged, and the rest
    /// go on.
    void run(std::span<const std::size_t> which, std::size_t workers, Watcher& watcher);
    /// Runs the unfinished jobs, on as many workers as `prepare` gives for them, and makes the table of all.
    void complete(const PrepareWorkers& prepare, Watcher& watcher);

    [[nodiscard]] const std::vector<Outcome>& outcomes() const { return outcomes_; }

private:
    /// The only observation of an earlier run has its results in the destination itself. It gets them in its folder.
    void adopt_single_results() const;
    void run_one(std::size_t job, const Slot& slot);

    std::span<const Job> jobs_;
    Destination destination_;
    std::filesystem::file_time_type begun_;
    std::vector<Outcome> outcomes_;
};

/// Runs one or more jobs as Runner::run describes, by default one at a time.
std::vector<Outcome> run_jobs(std::span<const Job> jobs, const Destination& destination, Watcher& watcher,
                              const PrepareWorkers& prepare = {});

}  // namespace hd
