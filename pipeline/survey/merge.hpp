#pragma once

#include <span>

#include "pipeline/output/folder.hpp"

namespace hd {

/// Drafts the report of some stores. It can be made again from them, so a failure is only logged.
void draft_report(std::span<const std::filesystem::path> stores, const ResultFolder& folder);

/// Drafts in `top`, which is the destination's, one table, summary and report of the observations that did not fail.
void merge(const Destination& destination, std::span<const Outcome> outcomes, const ResultFolder& top);

}  // namespace hd
