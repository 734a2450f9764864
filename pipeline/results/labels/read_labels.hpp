#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd {

/// One observation's candidates, accepted or not.
struct LabelledRun {
    Header header;
    std::vector<Candidate> candidates;
    std::string folder;  ///< of its results, as a merged table names it
};

/// The candidates of some stores, with the labels that those hold, and then those of the `tables`.
std::vector<LabelledRun> labelled_runs(std::span<const std::filesystem::path> stores,
                                       std::span<const std::string> tables);

/// Reads a table of labels, such as the report saves, or of FETCH's results, and sets the `label` or the `fetch` of
/// each candidate that it names. An empty label clears an earlier one. Rows that name no candidate are counted in a
/// warning. Throws InputError if no row names one, or a row could mean several. Returns the number that were named.
std::size_t read_labels(const std::filesystem::path& table, std::span<LabelledRun> runs);

}  // namespace hd
