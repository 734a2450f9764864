#include "pipeline/live/ingest/ingest_tables.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

const std::string ledger_columns =
    "source,beam,start_mjd,end_mjd,seconds,searched_s,masked_s,lost_s,why_lost,masked_share,observation,first_sample,"
    "end_sample,last_id,folder";
/// The places of those that are read again.
enum Column : std::uint8_t {
    source_at = 0,
    end_mjd_at = 3,
    why_at = 8,
    observation_at = 10,
    first_at,
    end_at,
    id_at,
    folder_at
};

/// The bytes of a file up to its last line end.
off_t whole_lines(int file) {
    off_t size = ::lseek(file, 0, SEEK_END);
    for (char last = 0; size > 0 && ::pread(file, &last, 1, size - 1) == 1 && last != '\n';) --size;
    return size;
}

/// Gives a table of release 0.1 the columns that have since been added at the end, and leaves them empty.
fs::path with_added_columns(fs::path path) {
    const std::string columns = candidate_columns();
    std::ifstream in(path);
    std::string line;
    if (!std::getline(in, line) || !line.ends_with(",repeater") || !columns.starts_with(line + ",")) return path;
    const std::string added(std::ranges::count(columns.substr(line.size()), ','), ',');
    const fs::path draft = path.string() + ".widened";
    TextFile out(draft);
    out.write(columns + "\n");
    while (std::getline(in, line) && !in.eof()) out.write(line + added + "\n");
    out.close();
    if (::rename(draft.c_str(), path.c_str()) != 0) cannot_write(path);
    return path;
}

}  // namespace

GrowingTable::GrowingTable(fs::path path, const std::string& columns)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (!file_) cannot_write(path_);
    // Any other failure means a file system without locks.
    if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        throw OutputError("Another hodr is writing to " + path_.string() + ". Stop it, or choose another folder.");
    }
    const std::string first_line = columns + "\n";
    std::string found(first_line.size(), '\0');
    found.resize(std::max<ssize_t>(::pread(file_.get(), found.data(), found.size(), 0), 0));
    if (!first_line.starts_with(found)) {
        throw OutputError(path_.string() + " has other columns than hodr ingest writes. Choose another folder.");
    }
    size_ = whole_lines(file_.get());
    if (::ftruncate(file_.get(), size_) != 0) cannot_write(path_);
    if (size_ == 0) append(first_line);
}

void GrowingTable::append(std::string_view lines) {
    for (std::string_view rest = lines; !rest.empty();) {
        const ssize_t count = ::write(file_.get(), rest.data(), rest.size());
        if (count < 0 && errno != EINTR) {
            const int error = errno;
            std::ignore = ::ftruncate(file_.get(), size_);
            cannot_write(path_, error);
        }
        rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    size_ += std::ssize(lines);
}

void GrowingTable::each_row(const std::function<void(std::string_view, std::int64_t)>& visit) const {
    std::ifstream in(path_);
    std::string line;
    for (std::int64_t number = 1; std::getline(in, line); ++number) {
        if (number > 1 && !line.empty()) visit(line, number);
    }
}

IngestTables::IngestTables(const fs::path& folder, std::set<std::string>& folders)
    : ledger_(folder / ledger_name, ledger_columns),
      candidates_(with_added_columns(folder / candidates_name), candidate_columns()) {
    ledger_.each_row([&](std::string_view row, std::int64_t line) {
        std::vector<std::string_view> cells;
        for (const auto cell : std::views::split(row, ',')) cells.emplace_back(cell.begin(), cell.end());
        const auto damaged = [&] {
            return OutputError(fmt::format("{}:{}: hodr ingest wrote no such row. Remove it, or choose another folder.",
                                           ledger_.path().string(), line));
        };
        const auto number = [&](std::string_view text) {
            const auto value = input::to_number(text);
            if (!value || *value < 0 || *value > static_cast<double>(endless)) throw damaged();
            return *value;
        };
        const auto whole = [&](std::string_view text) { return static_cast<std::int64_t>(number(text)); };
        if (cells.size() != folder_at + 1) throw damaged();
        if (cells[observation_at].empty()) return;
        const std::string_view mjd = cells[end_mjd_at];
        const std::size_t point = std::min(mjd.find('.'), mjd.size());
        const Epoch end{whole(mjd.substr(0, point)), number("0" + std::string(mjd.substr(point))) * seconds_per_day};
        note(static_cast<int>(whole(cells[source_at])), end, cells[observation_at],
             {.first = whole(cells[first_at]),
              .end = whole(cells[end_at]),
              .why_lost = cells[why_at],
              .last_id = whole(cells[id_at])});
        folders.erase(std::string(cells[folder_at]));
    });
}

void IngestTables::note(int source, const Epoch& end, std::string_view fingerprint, const LedgerRow& entry) {
    constexpr std::size_t remembered = 1000;
    auto& [last_end, latest] = histories_[source];
    last_end = end;
    if (latest.empty() || latest.back().fingerprint != fingerprint || entry.first == 0) {
        latest.push_back({std::string(fingerprint), {}});
    }
    if (latest.size() > remembered) latest.pop_front();
    ResumePoint& resume_point = latest.back().resume_point;
    if (entry.why_lost.empty()) resume_point = {entry.end, std::max(entry.last_id, resume_point.last_id)};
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

void IngestTables::list(std::span<const std::string> rows, bool unless_listed) {
    std::set<std::string_view> missing(rows.begin(), rows.end());
    if (unless_listed && !rows.empty()) {
        candidates_.each_row([&](std::string_view row, std::int64_t) {
            const std::string_view filled =
                row.substr(0, row.find_last_not_of(',') + 1);  // columns may have been added
            if (const auto same = missing.lower_bound(filled); same != missing.end() && same->starts_with(filled))
                missing.erase(same);
        });
    }
    std::string lines;
    for (const std::string& row : rows) {
        if (missing.contains(row)) lines.append(row).append("\n");
    }
    candidates_.append(lines);
}

}  // namespace hd::ingest
