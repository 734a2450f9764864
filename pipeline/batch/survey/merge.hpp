#pragma once

#include <span>

#include "pipeline/results/tables/folder.hpp"

namespace hd {

/// Drafts in `top`, which is the destination's, one table, summary and report of the observations that did not fail.
void merge(const Destination& destination, std::span<const Outcome> outcomes, const ResultFolder& top);

}  // namespace hd
