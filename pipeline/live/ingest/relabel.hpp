#pragma once

#include "pipeline/results/labels/read_labels.hpp"

namespace hd::ingest {

/// Gives the rows of these runs their labels, in the tables of candidates at the top of an ingest's folder, and leaves
/// all else in those as it is. Returns how many labelled candidates it found no row for. Throws OutputError, also if an
/// ingest is writing there.
std::size_t relabel(const std::filesystem::path& folder, std::span<const LabelledRun* const> runs);

}  // namespace hd::ingest
