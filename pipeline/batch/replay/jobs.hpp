#pragma once

#include <filesystem>
#include <vector>

#include "hd/replay.hpp"
#include "pipeline/batch/survey/batch.hpp"

namespace hd {

/// Replays the store at `path`.
void replay_store(const std::filesystem::path& path, const ReplayOptions& options, const Slot& slot);

/// Reads tables that belong together, and returns a job for each data file and beam that their rows name.
/// `options` must outlive the jobs.
std::vector<Job> table_jobs(const std::vector<std::filesystem::path>& tables, const std::string& stem,
                            const ReplayOptions& options);

}  // namespace hd
