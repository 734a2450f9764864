#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "pipeline/base/text/table.hpp"

namespace hd::input {

/// What a column of a candidate table holds.
enum class Role : std::uint8_t {
    none,
    snr,
    time_s,
    dm,
    width_s,
    width_ms,
    width_samples,
    width_log2,
    width_or_log2,  ///< GReX's fork of Heimdall writes one or the other, by version
    mjd,
    sample,
    members,
    beam,
    freq_low,
    freq_high,
    file
};

/// How the rows of a candidate table are laid out.
struct TableLayout {
    std::string_view format;  ///< empty for a file with no table
    std::vector<Role> roles;
    bool from_names = false;

    [[nodiscard]] bool has(Role role) const;
};

inline constexpr std::string_view candidate_needs =
    "Give a Heimdall, PRESTO or TransientX file, or a line that names the columns snr, dm, time_s or mjd, and width_s, "
    "width_ms, width_samples or filter (log2 of samples).";

/// Sets `layout` from a table's names or its number of fields, and calls `visit` with each row.
/// Refuses text of any other layout.
void read_candidate_table(const std::filesystem::path& path, TableLayout& layout,
                          const std::function<void(const TableRow&)>& visit);

}  // namespace hd::input
