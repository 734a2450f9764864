#include "tools/display.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>

#include "pipeline/input/files/find_data.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"

namespace hd::cli {
namespace {

// Shows a run's progress, and keeps its best candidates for the closing table.
class Display final : public Watcher {
public:
    void started(const Header& header, std::size_t index, std::size_t count) override {
        file_ = header.file;
        index_ = index;
        count_ = count;
        found_ = 0;
        pending_ = best_;
        progress(0, 1);
    }

    void candidate(const Candidate& candidate) override {
        if (!candidate.reason.empty()) return;
        ++found_;
        const auto place = std::ranges::upper_bound(pending_, candidate.snr, std::greater{},
                                                    [](const Row& row) { return row.candidate.snr; });
        if (place - pending_.begin() >= table_rows) return;
        pending_.insert(place, {candidate, file_});
        if (std::ssize(pending_) > table_rows) pending_.pop_back();
    }

    void progress(std::int64_t done, std::int64_t total) override {
        stop_if_asked();
        const double share = static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>(total, 1));
        bar_->show((static_cast<double>(index_) + share) / static_cast<double>(count_),
                   count_ > 1 ? fmt::format("file {} of {}", index_ + 1, count_) : fmt::format("{} found", found_));
    }

    void finished(const Summary& summary) override {
        best_ = pending_;
        accepted_ += summary.accepted;
        if (summary.seconds_read == 0) {  // a table
            return spdlog::info("{}: {} accepted, {} rejected, from {} rows in {} groups.", file_, summary.accepted,
                                summary.rejected, summary.hits, summary.groups);
        }
        spdlog::info("{}: {} accepted, {} rejected; {:.2f} s of data in {:.2f} s on {}, {:.1f} % masked.", file_,
                     summary.accepted, summary.rejected, summary.seconds_read, summary.wall_s, summary.device,
                     100 * summary.masked_share);
    }

    void print_table() {
        bar_.reset();
        if (best_.empty()) return;
        if (accepted_ > table_rows) fmt::print("The best {} of {} candidates:\n", table_rows, accepted_);
        fmt::print("{:>6} {:>8} {:>12} {:>10} {:>10} {:>17}{}\n", "id", "S/N", "time (s)", "DM", "width (ms)",
                   "band (MHz)", count_ > 1 ? "  file" : "");
        for (const auto& [c, file] : best_) {
            fmt::print("{:>6} {:>8.1f} {:>12.5f} {:>10.2f} {:>10.3f} {:>17}{}\n", c.id, c.snr, c.time_s, c.dm,
                       1e3 * c.width_s,
                       c.freq_high_mhz > 0 ? fmt::format("{:.1f}-{:.1f}", c.freq_low_mhz, c.freq_high_mhz) : "unknown",
                       count_ > 1 ? "  " + file : "");
        }
    }

private:
    static constexpr std::ptrdiff_t table_rows = 10;
    struct Row {
        Candidate candidate;
        std::string file;
    };

    std::optional<Progress> bar_{std::in_place};
    std::string file_;
    std::size_t index_ = 0, count_ = 1;
    std::int64_t found_ = 0;     // in this observation
    std::int64_t accepted_ = 0;  // in those that are finished
    std::vector<Row> best_;      // of those that are finished
    std::vector<Row> pending_;   // with this observation, which may yet fail
};

}  // namespace

std::vector<Option> destination_options() {
    return {{"output,o", "folder", "where the results go (required)"},
            {"overwrite", "", "replace earlier results, once the new ones are complete"}};
}

Destination destination_of(const Arguments& arguments) {
    return {.folder = arguments.text("output"), .overwrite = arguments.has("overwrite")};
}

std::vector<Option> search_options() {
    std::vector<Option> options = destination_options();
    options.push_back(
        {"list", "file", "a text file that names a file or a folder on each line (may be repeated)", true});
    return options;
}

std::vector<std::filesystem::path> files_of(const Arguments& arguments) {
    const auto named = arguments.has("list") ? std::span(arguments.operands) : arguments.files();
    std::vector<std::filesystem::path> files(named.begin(), named.end());
    for (const std::string& list : arguments.list("list"))
        std::ranges::move(read_list(list), std::back_inserter(files));
    return files;
}

int show_run(const Destination& destination, const std::function<std::vector<Outcome>(Watcher&)>& run) {
    catch_stop_signals();
    Display display;
    const std::vector<Outcome> outcomes = run(display);
    display.print_table();
    spdlog::info("The results are in {}", destination.folder.string());
    const auto failed = std::ranges::count_if(outcomes, [](const Outcome& outcome) { return !outcome.error.empty(); });
    if (failed > 0)
        spdlog::error("hodr: {} of {} observations failed; summary.json lists them.", failed, outcomes.size());
    return leave_quickly(failed > 0 ? status_failed : status_done);
}

}  // namespace hd::cli
