#include "pipeline/results/foreign/foreign_layout.hpp"

#include <algorithm>
#include <map>

#include "pipeline/base/text/refuse.hpp"

namespace hd::input {
namespace {

constexpr bool is_width(Role role) { return role >= Role::width_s && role <= Role::width_or_log2; }

/// As far as the names are known. Where two give one role, or a width, the earlier here wins.
TableLayout named_layout(const TableHead& head) {
    using enum Role;
    TableLayout layout{head.find({"downfact"}) ? "presto" : "csv", std::vector(head.names.size(), none), true};
    const auto assign = [&](Role role, std::initializer_list<std::string_view> names) {
        const ColumnIndex column = head.find(names);
        if (column && !(is_width(role) && std::ranges::any_of(layout.roles, is_width))) layout.roles[*column] = role;
    };
    assign(snr, {"snr", "sn", "sigma"});
    assign(time_s, {"times", "time", "stime", "tcand"});
    assign(dm, {"dm", "dmpccm3"});
    assign(width_s, {"widths"});
    assign(width_ms, {"widthms"});
    assign(width_samples, {"widthsamples", "downfact"});
    assign(width_log2, {"filter"});
    if (head.find({"stime"})) assign(width_log2, {"width"});  // as your_candmaker.py has it
    assign(mjd, {"mjd"});
    assign(sample, {"sample"});
    assign(members, {"members"});
    assign(beam, {"beam"});
    assign(freq_low, {"freqlowmhz"});
    assign(freq_high, {"freqhighmhz"});
    assign(file, {"file"});
    return layout;
}

/// Of the four quantities that a table must give.
std::vector<std::string_view> missing_from(const TableLayout& layout) {
    std::vector<std::string_view> missing;
    if (!layout.has(Role::snr)) missing.emplace_back("S/N");
    if (!layout.has(Role::dm)) missing.emplace_back("DM");
    if (!layout.has(Role::time_s) && !layout.has(Role::mjd)) missing.emplace_back("time");
    if (std::ranges::none_of(layout.roles, is_width)) missing.emplace_back("width");
    return missing;
}

/// No format if no tool writes so many fields.
TableLayout counted_layout(std::size_t count) {
    using enum Role;
    if (count == 5) return {"presto", {dm, snr, time_s, sample, width_samples}};
    if (count == 8) return {"heimdall", {snr, none, sample, time_s, width_or_log2, none, dm, beam}};
    if (count == 11) return {"transientx", {beam, none, mjd, dm, width_ms, snr, freq_low, freq_high, none, none, file}};
    if (count != 7 && count != 9 && count != 10 && count != 14) return {};
    TableLayout layout{"heimdall", {snr, sample, time_s, width_log2, none, dm, members}};
    layout.roles.resize(count, none);
    if (count > 9) layout.roles.back() = beam;
    return layout;
}

}  // namespace

bool TableLayout::has(Role role) const { return std::ranges::find(roles, role) != roles.end(); }

void read_candidate_table(const std::filesystem::path& path, TableLayout& layout,
                          const std::function<void(const TableRow&)>& visit) {
    std::map<std::size_t, TableLayout> partly_named;  // lines above the rows, by their number of fields
    std::size_t fewest_missing = 3;
    std::string lack = "this is not a table of candidates of a known layout";
    const auto accept = [&](const TableHead& head) {
        if (!head.is_row()) {
            const TableLayout named = named_layout(head);
            const auto missing = missing_from(named);
            if (missing.empty()) {
                for (std::size_t i = 0; i < named.roles.size(); ++i) {
                    if (named.roles[i] != Role::none) head.check_unique(i);
                }
                layout = named;
            } else if (missing.size() <= fewest_missing) {
                fewest_missing = missing.size();
                partly_named[named.roles.size()] = named;
                lack = fmt::format("the table's layout is not known, and no column is named for the {}", missing[0]);
            }
            return missing.empty();
        }
        if (head.numbers < 3) return false;
        layout = counted_layout(head.names.size());
        // Names that are known must stand where the number of fields would have them.
        if (const auto named = partly_named.find(head.names.size()); named != partly_named.end()) {
            const auto agree = [&](Role a, Role b) {
                return a == Role::none || a == b || (b == Role::none && !layout.has(a));
            };
            if (!std::ranges::equal(named->second.roles, layout.roles, agree))
                refuse(path.string(), "{}. {}", lack, candidate_needs);
        }
        if (layout.format.empty())
            refuse(head.place, "no layout is known for a row of {} fields. {}", head.names.size(), candidate_needs);
        return true;
    };
    if (read_table(path, candidate_needs, accept, visit) == TableFound::other_text)
        refuse(path.string(), "{}. {}", lack, candidate_needs);
}

}  // namespace hd::input
