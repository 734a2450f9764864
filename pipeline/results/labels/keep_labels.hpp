#pragma once

#include "pipeline/results/labels/read_labels.hpp"

namespace hd {

/// Stores the labels that these, all the candidates of the store, now have. If any has changed, it also makes anew the
/// tables of candidates and the report that stand beside the store. Throws OutputError.
void keep_labels(const std::filesystem::path& store, std::span<const Candidate> candidates);

}  // namespace hd
