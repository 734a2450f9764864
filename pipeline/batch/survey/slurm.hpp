#pragma once

#include <string>
#include <vector>

#include "pipeline/batch/survey/assignment.hpp"

namespace hd {

// In an assignment's cluster folder.
inline constexpr std::string_view plan_name = "plan";
inline constexpr std::string_view parts_name = "parts";
inline constexpr std::string_view failures_name = "failed";

/// Words for sbatch, which override hodr's own.
struct SbatchOptions {
    std::vector<std::string> search, merge;
};

/// A shell script that writes the plan, and submits `program` as a job array and a merge that follows it.
std::string slurm_script(const Assignment& assignment, const std::filesystem::path& program,
                         const SbatchOptions& options);

// What the jobs do, from the assignment's directory. `begun` is when the plan was written.

/// Searches what is left of a task's items, and returns what became of their observations.
std::vector<Outcome> run_task(const Assignment& assignment, std::size_t task, std::filesystem::file_time_type begun,
                              Watcher& watcher);

/// Joins the parts of split observations, and makes the table of all. What no task has searched counts as failed.
std::vector<Outcome> run_merge(const Assignment& assignment, std::filesystem::file_time_type begun, Watcher& watcher);

}  // namespace hd
