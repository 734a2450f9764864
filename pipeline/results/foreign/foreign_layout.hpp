#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
    std::string_view format;
    char separator = ' ';  ///< a space stands for any run of blanks
    std::vector<Role> roles;
    bool from_names = false;  ///< the line that gave this layout names the columns, and is no row

    [[nodiscard]] bool has(Role role) const;
};

/// Cuts a line into trimmed fields. A field in double quotes may hold separators; its inner quotes stay doubled.
void split_fields(std::string_view line, char separator, std::vector<std::string_view>& fields);

/// A field's number. Where commas do not separate fields, a comma may be the decimal point.
std::optional<double> field_number(std::string_view field, char separator);

/// The layout that a line shows, by its names or by its number of fields; nothing for a title or a comment.
/// Refuses a row or a list of names that fits none. `place` is "file:line".
std::optional<TableLayout> layout_of(std::string_view place, std::string_view line);

}  // namespace hd::input
