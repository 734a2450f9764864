#pragma once

// Text tables as people save and type them. Fields are separated by tabs, semicolons, bars, commas or blanks, and may
// be quoted. Titles, comments, empty rows, rules, a line of units and repeats of the line of names are passed over.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hd::input {

/// A column's number from 0, or none.
using ColumnIndex = std::optional<std::size_t>;

/// A name in lower case, with only its letters and digits: "Width (ms)" gives "widthms".
std::string plain_name(std::string_view name);

/// A field's number. Where commas do not separate fields, a comma may be the decimal point.
std::optional<double> field_number(std::string_view field, char separator);

/// A line at which a table may begin: the names of its columns, or its first row if that is mostly numbers.
struct TableHead {
    std::string place;               ///< "file:line"
    std::vector<std::string> names;  ///< a plain_name for each column; all empty if the line is a row
    std::size_t numbers = 0;         ///< fields that are numbers

    [[nodiscard]] bool is_row() const { return 2 * numbers > names.size(); }
    /// The column with the earliest of these plain names that any has.
    [[nodiscard]] ColumnIndex find(std::initializer_list<std::string_view> synonyms) const;
    /// Refuses a column whose name another has too.
    void check_unique(ColumnIndex column) const;
};

/// One row, with a field for each column. Its fields last until the next is read.
struct TableRow {
    std::string_view file;
    std::int64_t line = 0;  ///< from 1
    char separator = ' ';   ///< a space stands for any run of blanks
    std::vector<std::string_view> fields{};
    std::string advice{};  ///< how a fault in this row is mended

    /// "file:line"
    [[nodiscard]] std::string place() const;
    /// Trimmed and unquoted; empty for no column.
    [[nodiscard]] std::string_view text(ColumnIndex column) const { return column ? fields[*column] : ""; }
    /// Nothing if the field is no number.
    [[nodiscard]] std::optional<double> try_number(ColumnIndex column) const;
    /// Refuses a field that is not a number in [low, high], and calls it `what`.
    [[nodiscard]] double number(ColumnIndex column, std::string_view what, double low, double high) const;
    [[nodiscard]] std::int64_t whole(ColumnIndex column, std::string_view what, double low, double high) const;
    /// Throws InputError, which says that the field must be `wanted`.
    [[noreturn]] void refuse_field(ColumnIndex column, std::string_view what, std::string_view wanted) const;
};

enum class TableFound : std::uint8_t { table, nothing, other_text };

/// Offers `accept` each line of a UTF-8 file, cut at each kind of separator, until it takes one for the table's head.
/// Then calls `visit` with each row. `needs` is a sentence on the columns that are needed, which is the advice when
/// the first row of a table without names does not fit. Throws InputError.
[[nodiscard]] TableFound read_table(const std::filesystem::path& path, std::string_view needs,
                                    const std::function<bool(const TableHead&)>& accept,
                                    const std::function<void(const TableRow&)>& visit);

}  // namespace hd::input
