#include "pipeline/base/text/table.hpp"

#include <algorithm>
#include <array>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::input {
namespace {

constexpr std::int64_t max_title_lines = 1000;
constexpr std::string_view row_advice = "Correct or remove the row.";

/// Cuts `line` into fields, and undoes their quoting in place. Empty fields at its end are left out. Returns false if
/// a quote is not closed.
bool split_fields(std::string& line, char separator, std::vector<std::string_view>& fields) {
    fields.clear();
    const auto ends_field = [&](char c) { return c == separator || (separator == ' ' && c == '\t'); };
    for (std::size_t at = 0; at < line.size(); ++at) {
        while (at < line.size() && (line[at] == ' ' || (line[at] == '\t' && separator != '\t'))) ++at;
        const std::size_t start = at;
        std::size_t end = at;
        if (line[at] == '"') {
            for (++at;; ++at) {
                if (at == line.size()) return false;
                if (line[at] == '"') {
                    ++at;
                    if (line[at] != '"') break;  // two quotes stand for one
                }
                line[end++] = line[at];
            }
        }
        while (at < line.size() && !ends_field(line[at])) line[end++] = line[at++];
        fields.push_back(trim(std::string_view(line).substr(start, end - start)));
    }
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    return true;
}

bool is_unit(std::string_view field) { return field.starts_with('(') || field.starts_with('['); }

/// Whether text begins with what a spreadsheet writes for a formula that has failed.
bool is_spreadsheet_error(std::string_view text) {
    constexpr std::array errors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
    return std::ranges::any_of(errors, [&](std::string_view error) { return text.starts_with(error); });
}

/// A number, an angle or a date does, and a unit does not.
bool begins_as_number(std::string_view field) {
    const std::size_t first = field.find_first_not_of("+-.");
    return first < field.size() && is_digit(field[first]);
}

class TableReader {
public:
    TableReader(std::string_view file, std::string_view needs, const std::function<bool(const TableHead&)>& accept,
                const std::function<void(const TableRow&)>& visit)
        : needs_(needs), accept_(accept), visit_(visit), row_{.file = file, .advice = std::string(row_advice)} {}

    void add_line(std::string_view line, std::int64_t number) {
        if (line.find_first_not_of(" \t,;|\"-=+") == std::string_view::npos) return;
        row_.line = number;
        const std::string_view text = trim(line);
        const bool is_comment = text.starts_with('#') && !is_spreadsheet_error(text);
        if (columns_ > 0) {
            if (!is_comment && text != names_) add_row(line);
        } else if (titles_ <= max_title_lines) {
            titles_ += is_comment ? 0 : 1;
            if (find_names(is_comment ? text.substr(1) : line)) {
                names_ = text;
            } else if (!is_comment && find_first_row(line)) {
                row_.advice = fmt::format("The table's layout is not known. {}", needs_);
                add_row(line);
                row_.advice = row_advice;
            }
        }
    }

    [[nodiscard]] TableFound found() const {
        if (columns_ > 0) return TableFound::table;
        return titles_ > 0 ? TableFound::other_text : TableFound::nothing;
    }

private:
    bool split(std::string_view line) { return split_fields(text_ = line, row_.separator, row_.fields); }

    TableHead head_of(std::string_view line, char separator) {
        row_.separator = separator;
        TableHead head{.place = row_.place(), .names = {}};
        if (!split(line)) return head;
        for (const std::string_view field : row_.fields) {
            head.numbers += field_number(field, separator) ? 1 : 0;
            const bool joins = separator == ' ' && !head.names.empty() && is_unit(field);
            (joins ? head.names.back() : head.names.emplace_back()) += plain_name(field);
        }
        if (head.is_row()) head.names.assign(row_.fields.size(), "");
        return head;
    }

    bool offer(const TableHead& head) {
        if (!head.names.empty() && accept_(head)) columns_ = head.names.size();
        return columns_ > 0;
    }

    bool find_names(std::string_view line) {
        return std::ranges::any_of(separators, [&](char separator) {
            const TableHead head = head_of(line, separator);
            return !head.is_row() && offer(head);
        });
    }

    /// A row is cut at the separator that gives the most numbers.
    bool find_first_row(std::string_view line) {
        const char best = std::ranges::max(separators, {}, [&](char separator) {
            const TableHead head = head_of(line, separator);
            return head.is_row() ? head.numbers : 0;
        });
        const TableHead head = head_of(line, best);
        // Between numbers, any blanks will do for tabs.
        if (best == '\t' && head.numbers == head.names.size()) row_.separator = ' ';
        return head.is_row() && offer(head);
    }

    void add_row(std::string_view line) {
        if (!split(line)) refuse(row_.place(), "a double quote is not closed. Keep each row on one line.");
        std::vector<std::string_view>& fields = row_.fields;
        if (rows_++ == 0 && !names_.empty() && std::ranges::none_of(fields, begins_as_number)) return;  // units
        // Under names, and with a separator that marks them, the last fields may be empty.
        const bool may_be_short = !names_.empty() && row_.separator != ' ';
        if (fields.size() > columns_ || (fields.size() < columns_ && !may_be_short)) {
            refuse(row_.place(), "the row has {} fields, but the table has {}. {}", fields.size(), columns_,
                   row_advice);
        }
        fields.resize(columns_);
        visit_(row_);
    }

    static constexpr std::string_view separators = "\t;|, ";

    std::string_view needs_;
    const std::function<bool(const TableHead&)>& accept_;
    const std::function<void(const TableRow&)>& visit_;
    std::size_t columns_ = 0;  ///< 0 until the table has begun
    std::int64_t titles_ = 0, rows_ = 0;
    std::string names_;  ///< the line of names
    std::string text_;   ///< what the row's fields view
    TableRow row_;
};

}  // namespace

std::string plain_name(std::string_view name) {
    std::string text = lower_case(name);
    std::erase_if(text, [](char c) { return !is_letter(c) && !is_digit(c); });
    return text;
}

std::optional<double> field_number(std::string_view field, char separator) {
    if (const auto value = to_number(field); value || separator == ',') return value;
    std::string pointed(field);
    std::ranges::replace(pointed, ',', '.');
    return to_number(pointed);
}

ColumnIndex TableHead::find(std::initializer_list<std::string_view> synonyms) const {
    for (const std::string_view name : synonyms) {
        if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
    }
    return {};
}

void TableHead::check_unique(ColumnIndex column) const {
    if (column && std::ranges::count(names, names[*column]) > 1)
        refuse(place, "two columns are named {}. Remove one.", names[*column]);
}

std::string TableRow::place() const { return fmt::format("{}:{}", file, line); }

std::optional<double> TableRow::try_number(ColumnIndex column) const {
    if (const auto value = to_number(text(column))) return value;
    // Beside decimal points, a comma would be marking thousands.
    const auto has_point = [](std::string_view field) { return field.find('.') < field.size() && to_number(field); };
    return std::ranges::any_of(fields, has_point) ? std::nullopt : field_number(text(column), separator);
}

double TableRow::number(ColumnIndex column, std::string_view what, double low, double high) const {
    const std::optional<double> value = try_number(column);
    if (value && *value >= low && *value <= high) return *value;
    refuse_field(column, what, fmt::format("a number from {:g} to {:g}", low, high));
}

std::int64_t TableRow::whole(ColumnIndex column, std::string_view what, double low, double high) const {
    const std::optional<double> value = try_number(column);
    if (value && *value >= low && *value <= high && is_whole(*value)) return static_cast<std::int64_t>(*value);
    refuse_field(column, what, fmt::format("a whole number from {:g} to {:g}", low, high));
}

void TableRow::refuse_field(ColumnIndex column, std::string_view what, std::string_view wanted) const {
    refuse(place(), "field {} ({}) is '{}', but must be {}. {}", column.value_or(0) + 1, what, printable(text(column)),
           wanted, advice);
}

TableFound read_table(const std::filesystem::path& path, std::string_view needs,
                      const std::function<bool(const TableHead&)>& accept,
                      const std::function<void(const TableRow&)>& visit) {
    const File file(path);
    TableReader reader(file.name(), needs, accept, visit);
    for_each_line(file, [&](std::string_view line, std::int64_t number) { reader.add_line(line, number); });
    return reader.found();
}

}  // namespace hd::input
