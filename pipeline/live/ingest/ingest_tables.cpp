#include "pipeline/live/ingest/ingest_tables.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

constexpr const char* ledger_columns =
    "source,beam,start_mjd,end_mjd,seconds,searched_s,masked_s,lost_s,why_lost,masked_share,observation,first_sample,"
    "end_sample,last_id,folder";

/// Tells a candidate's row from all others, whatever other columns the table has had.
std::string key_of(std::string_view id, std::string_view mjd, std::string_view file) {
    return fmt::format("{} {} {}", id, mjd, input::trim(fs::path(file).filename().string()));
}

}  // namespace

IngestTables::IngestTables(const fs::path& folder, std::set<std::string>& folders)
    : ledger_(folder / ledger_name, ledger_columns), candidates_(folder / candidates_name, candidate_columns()) {
    enum Column : std::uint8_t { source, end_mjd, why_lost, observation, first, end, last_id, run };
    const std::vector<std::string_view> names = {"source",       "end_mjd",    "why_lost", "observation",
                                                 "first_sample", "end_sample", "last_id",  "folder"};
    ledger_.each_row(names, [&](const input::TableRow& row, const std::vector<std::size_t>& at) {
        if (row.text(at[observation]).empty()) return;
        const auto whole = [&](Column column, double most) { return row.whole(at[column], names[column], 0, most); };
        const std::optional<Epoch> until = parse_mjd(row.text(at[end_mjd]));
        if (!until) row.refuse_field(at[end_mjd], names[end_mjd], "an MJD");
        note(static_cast<int>(whole(source, 1e9)), *until, row.text(at[observation]),
             {.first = whole(first, endless),
              .end = whole(end, endless),
              .why_lost = row.text(at[why_lost]),
              .last_id = whole(last_id, endless)});
        folders.erase(std::string(row.text(at[run])));
    });
}

void IngestTables::note(int source, const Epoch& end, std::string_view fingerprint, const LedgerRow& entry) {
    constexpr std::size_t remembered = 1000;
    auto& [last_end, latest] = histories_[source];
    last_end = end;
    if (latest.empty() || latest.back().fingerprint != fingerprint || entry.first == 0) {
        latest.push_back({std::string(fingerprint)});
    }
    if (latest.size() > remembered) latest.pop_front();
    if (!entry.why_lost.empty()) return;
    latest.back().end = entry.end;
    latest.back().last_id = std::max(entry.last_id, latest.back().last_id);
}

void IngestTables::enter(const Observation& observation, const LedgerRow& entry) {
    const Header& header = observation.header;
    const auto at = [&](std::int64_t sample) {
        return Epoch{header.start.mjd, header.start.seconds + observation.seconds(sample)};
    };
    const auto times = [&](const Epoch& from, const Epoch& to, double seconds) {
        return fmt::format("{},{},{},{},{:.6f}", observation.source, header.beam, format_mjd(from), format_mjd(to),
                           seconds);
    };
    const Epoch start = at(entry.first);
    std::string rows;
    if (const auto last = histories_.find(observation.source); last != histories_.end()) {
        constexpr double blur_s = 2e-6;  // of a header's MJD
        const double gap_s = seconds_between(last->second.end, start);
        if (gap_s > blur_s)
            rows = fmt::format("{},0,0,{:.6f},no data,,,,,,\n", times(last->second.end, start, gap_s), gap_s);
        if (gap_s < -blur_s) {
            spdlog::warn("{}: an observation began {:.6g} s before the last had ended.", header.file, -gap_s);
        }
    }
    const double seconds = observation.seconds(entry.end - entry.first);
    const double lost_s = entry.why_lost.empty() ? 0 : seconds;
    const double searched_s = std::min(entry.searched_s, seconds);
    rows += fmt::format("{},{:.6f},{:.6f},{:.6f},{},{},{},{},{},{},{}\n", times(start, at(entry.end), seconds),
                        searched_s, seconds - searched_s - lost_s, lost_s, entry.why_lost,
                        entry.why_lost.empty() ? fmt::format("{:.6f}", entry.masked_share) : "",
                        observation.fingerprint, entry.first, entry.end, entry.last_id, entry.folder);
    ledger_.append(rows);
    note(observation.source, at(entry.end), observation.fingerprint, entry);
}

void IngestTables::list(std::span<const CandidateRow> rows) {
    std::string lines;
    for (const CandidateRow& row : rows) lines.append(row.text).append("\n");
    if (!lines.empty()) candidates_.append(lines);
}

void IngestTables::list_missing(std::vector<CandidateRow> rows) {
    if (rows.empty()) return;
    const std::string columns = candidate_columns();
    const auto names = input::words(columns, ",");
    const auto mjd_at = std::ranges::find(names, "mjd") - names.begin();
    const auto own_key = [&](const CandidateRow& row) {
        const auto cells = input::words(row.text, ",");
        return key_of(cells.front(), cells[mjd_at], row.file);
    };
    std::set<std::string> missing;
    for (const CandidateRow& row : rows) missing.insert(own_key(row));
    try {
        candidates_.each_row({"id", "mjd", "file"},
                             [&](const input::TableRow& row, const std::vector<std::size_t>& at) {
                                 missing.erase(key_of(row.text(at[0]), row.text(at[1]), row.text(at[2])));
                             });
    } catch (const InputError& error) {
        spdlog::warn("{} Some candidates may now be listed twice.", error.what());
    }
    std::erase_if(rows, [&](const CandidateRow& row) { return !missing.contains(own_key(row)); });
    list(rows);
}

void IngestTables::check() {
    ledger_.append("");
    candidates_.append("");
}

}  // namespace hd::ingest
