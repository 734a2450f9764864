#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hd/export.hpp"
#include "hd/input.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

/// An observation with the candidates that are to be exported.
struct Selected {
    std::filesystem::path store;  ///< empty for data files, of whose origin only the files are known
    std::string stem;             ///< begins the names of its files, and no other observation's
    Origin origin;
    double seconds_read = 0;
    std::vector<Candidate> candidates;
};

/// Every observation of the runs, in order. Throws InputError, and ConfigError for an id that none has.
std::vector<Selected> select_candidates(std::span<const std::filesystem::path> runs, const ExportSelection& selection);

/// Whether a path names a file that is no store.
bool is_data_file(const std::filesystem::path& path);

/// Every observation of some runs and data files, without candidates. Throws InputError.
std::vector<Selected> select_data(std::span<const std::filesystem::path> inputs, const InputOptions& options);

/// Text for a line of a table that cannot quote: '_' takes the place of tabs, line ends and other control characters.
std::string one_line(std::string text);

}  // namespace hd
