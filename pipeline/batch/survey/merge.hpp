#pragma once

#include <span>

#include "pipeline/results/tables/folder.hpp"

namespace hd {

/// Drafts in `top`, which is that of `folder`, one table of the observations that did not fail. Returns their stores.
std::vector<std::filesystem::path> merge_candidates(const std::filesystem::path& folder,
                                                    std::span<const Outcome> outcomes, const ResultFolder& top);

/// Drafts in `top`, which is the destination's, one table, summary and report of the observations that did not fail.
void merge(const Destination& destination, std::span<const Outcome> outcomes, const ResultFolder& top);

}  // namespace hd
