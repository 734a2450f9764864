#include "pipeline/results/foreign/foreign_layout.hpp"

#include <algorithm>
#include <array>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::input {
namespace {

using enum Role;

/// Names in lower case, with only their letters and digits. Where two give one role, the earlier here wins.
constexpr auto column_names = std::to_array<std::pair<std::string_view, Role>>({{"snr", snr},
                                                                                {"sn", snr},
                                                                                {"sigma", snr},
                                                                                {"times", time_s},
                                                                                {"time", time_s},
                                                                                {"stime", time_s},
                                                                                {"tcand", time_s},
                                                                                {"dm", dm},
                                                                                {"dmpccm3", dm},
                                                                                {"widths", width_s},
                                                                                {"widthms", width_ms},
                                                                                {"widthsamples", width_samples},
                                                                                {"downfact", width_samples},
                                                                                {"filter", width_log2},
                                                                                {"mjd", mjd},
                                                                                {"sample", sample},
                                                                                {"members", members},
                                                                                {"beam", beam},
                                                                                {"freqlowmhz", freq_low},
                                                                                {"freqhighmhz", freq_high},
                                                                                {"file", file}});

constexpr bool is_width(Role role) { return role >= width_s && role <= width_log2; }

std::vector<std::string> plain_names(std::span<const std::string_view> fields, char separator) {
    std::vector<std::string> names;
    for (const std::string_view field : fields) {
        std::string name = lower_case(field);
        std::erase_if(name, [](char c) { return !is_letter(c) && !is_digit(c); });
        const bool is_unit = separator == ' ' && !names.empty() && (field.starts_with('(') || field.starts_with('['));
        (is_unit ? names.back() : names.emplace_back()) += name;
    }
    return names;
}

std::optional<TableLayout> named_layout(std::string_view place, std::span<const std::string_view> fields,
                                        char separator, bool in_comment) {
    const std::vector<std::string> names = plain_names(fields, separator);
    const auto named = [&](std::string_view name) { return std::ranges::count(names, name); };
    TableLayout layout{named("downfact") != 0 ? "presto" : "csv", separator, std::vector(names.size(), none), true};
    const auto assign = [&](std::string_view name, Role role) {
        if (named(name) == 0 || layout.has(role) || (is_width(role) && std::ranges::any_of(layout.roles, is_width)))
            return;
        layout.roles[std::ranges::find(names, name) - names.begin()] = role;
    };
    for (const auto& [name, role] : column_names) assign(name, role);
    if (named("stime") != 0) assign("width", width_log2);  // as your_candmaker.py has it

    const std::array present{layout.has(snr), layout.has(dm), layout.has(time_s) || layout.has(mjd),
                             std::ranges::any_of(layout.roles, is_width)};
    const auto found = std::ranges::count(present, true);
    if (found < 3 || (found < 4 && in_comment)) return {};
    if (found < 4) {
        constexpr std::array wanted{"snr", "dm", "time_s or mjd",
                                    "width_s, width_ms, width_samples or filter (log2 of samples)"};
        refuse(place, "no column is named {}. Add or rename one.",
               wanted[std::ranges::find(present, false) - present.begin()]);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (layout.roles[i] != none && named(names[i]) > 1)
            refuse(place, "two columns are named {}. Remove one.", names[i]);
    }
    return layout;
}

std::optional<TableLayout> counted_layout(std::size_t count, char separator) {
    std::vector heimdall{snr, sample, time_s, width_log2, none, dm, members};
    switch (count) {
        case 5:
            return TableLayout{"presto", separator, {dm, snr, time_s, sample, width_samples}};
        case 8:
            return TableLayout{"heimdall", separator, {snr, none, sample, time_s, width_samples, none, dm, beam}};
        case 11:
            return TableLayout{
                "transientx", separator, {beam, none, mjd, dm, width_ms, snr, freq_low, freq_high, none, none, file}};
        case 7:
        case 9:
        case 10:
        case 14:
            heimdall.resize(count, none);
            if (count > 9) heimdall.back() = beam;
            return TableLayout{"heimdall", separator, heimdall};
        default:
            return {};
    }
}

}  // namespace

bool TableLayout::has(Role role) const { return std::ranges::find(roles, role) != roles.end(); }

void split_fields(std::string_view line, char separator, std::vector<std::string_view>& fields) {
    fields.clear();
    const bool by_blanks = separator == ' ';
    const char other = by_blanks ? '\t' : separator;
    for (std::size_t at = 0; at <= line.size(); ++at) {
        const std::size_t start = at;
        for (bool quoted = false; at < line.size() && (quoted || (line[at] != separator && line[at] != other)); ++at) {
            if (line[at] == '"') quoted = !quoted;
        }
        if (by_blanks && at == start) continue;
        const std::string_view field = trim(line.substr(start, at - start));
        const bool in_quotes = field.size() > 1 && field.front() == '"' && field.back() == '"';
        fields.push_back(in_quotes ? trim(field.substr(1, field.size() - 2)) : field);
    }
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
}

std::optional<double> field_number(std::string_view field, char separator) {
    if (const auto value = to_number(field); value || separator == ',') return value;
    std::string pointed(field);
    std::ranges::replace(pointed, ',', '.');
    return to_number(pointed);
}

std::optional<TableLayout> layout_of(std::string_view place, std::string_view line) {
    const bool in_comment = line.starts_with('#');
    if (in_comment) line.remove_prefix(1);
    std::vector<std::string_view> fields;
    char best_separator = 0;
    std::ptrdiff_t most_numbers = 0;
    for (const char separator : {'\t', ';', '|', ',', ' '}) {
        split_fields(line, separator, fields);
        const auto numbers =
            std::ranges::count_if(fields, [&](auto field) { return field_number(field, separator).has_value(); });
        if (numbers == 0) {
            if (auto layout = named_layout(place, fields, separator, in_comment)) return layout;
        } else if (2 * numbers > std::ssize(fields) && numbers > most_numbers) {
            most_numbers = numbers;
            best_separator = separator;
        }
    }
    if (in_comment || most_numbers < 3) return {};
    split_fields(line, best_separator, fields);
    // Tools that write tabs write them between numbers, where any blanks will do. Only TransientX also writes names.
    if (best_separator == '\t' && most_numbers == std::ssize(fields)) best_separator = ' ';
    auto layout = counted_layout(fields.size(), best_separator);
    if (!layout) {
        refuse(place,
               "a row of {} fields is not Heimdall's (7 to 10, or 14), PRESTO's (5) or TransientX's (11). Add a "
               "line that names the columns: snr, time_s, dm, width_s.",
               fields.size());
    }
    return layout;
}

}  // namespace hd::input
