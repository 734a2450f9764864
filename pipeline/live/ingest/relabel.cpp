#include "pipeline/live/ingest/relabel.hpp"

#include <map>

#include "pipeline/base/text/growing_table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view label_columns = ",label,fetch";

/// A row's id and MJD.
std::string id_and_mjd(std::string_view line) {
    constexpr std::size_t mjd_column = 4;
    const auto cells = input::words(line, ",");
    return cells.size() > mjd_column ? fmt::format("{} {}", cells.front(), cells[mjd_column]) : "";
}

bool ends_in_labels(const fs::path& table) {
    const std::string head = input::File(table).head(1 << 16);
    return std::string_view(head).substr(0, head.find_first_of("\r\n")).ends_with(label_columns);
}

}  // namespace

std::size_t relabel(const fs::path& folder, std::span<const LabelledRun* const> runs) {
    struct Row {
        std::string file, cells;
        bool wanting;
    };
    std::multimap<std::string, Row> rows;
    for (const LabelledRun* run : runs) {
        for (const Candidate& c : run->candidates) {
            if (!c.reason.empty()) continue;
            rows.emplace(fmt::format("{} {}", c.id, format_mjd(run->header.start, as_printed(c.time_s))),
                         Row{path_cell(run->header.file), label_cells(c), !c.label.empty() || c.fetch >= 0});
        }
    }
    const FolderLock lock(folder);
    if (const fs::path present = folder / candidates_name; fs::exists(present) && !ends_in_labels(present)) {
        const GrowingTable with_all_columns(present, candidate_columns());
    }
    for (const auto& entry : std::vector(fs::directory_iterator(folder), fs::directory_iterator())) {
        const fs::path& table = entry.path();
        const std::string name = table.filename();
        const bool is_earlier = name.starts_with("candidates.2") && name.ends_with(".csv");
        if ((name != candidates_name && !is_earlier) || !ends_in_labels(table)) continue;
        const fs::path draft = folder / drafts_name / name;
        TextFile out(draft);
        input::for_each_line(input::File(table), [&](std::string_view line, std::int64_t /*number*/) {
            const auto [first, end] = rows.equal_range(id_and_mjd(line));
            const auto own =
                std::find_if(first, end, [&](const auto& row) { return line.find(row.second.file) != line.npos; });
            if (own == end) return out.write(std::string(line) + "\n");
            own->second.wanting = false;
            out.write(fmt::format("{},{}\n", line.substr(0, line.rfind(',', line.rfind(',') - 1)), own->second.cells));
        });
        out.close();
        flush_to_disk(draft);
        if (std::rename(draft.c_str(), table.c_str()) != 0) cannot_write(table);
    }
    return std::ranges::count_if(rows, [](const auto& row) { return row.second.wanting; });
}

}  // namespace hd::ingest
