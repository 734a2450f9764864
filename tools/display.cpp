#include "tools/display.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <set>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/astrometry/galaxy.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "pipeline/search/score/background.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"

namespace hd::cli {
namespace {

/// The best accepted candidates of some stores, for the closing table.
class BestCandidates {
public:
    explicit BestCandidates(bool hide_known) : hide_known_(hide_known) {}

    /// Every store adds to the background.
    void add(const Store& store, bool listed) {
        false_alarms_.add(store.background());
        if (!listed) return;
        const Header& header = store.origin().header;
        const double dm_galaxy = pointing_of(header) ? galactic_of(*header.ra_deg, *header.dec_deg).dm : NAN;
        const std::vector<Identity> identities = store.identities();
        for (const Candidate& candidate : store.candidates()) {
            if (!candidate.reason.empty()) continue;
            const std::string known = input::printable(identity_of(identities, candidate.id).known);
            const bool hidden = hide_known_ && !known.empty();
            ++(hidden ? hidden_ : count_);
            const auto place =
                std::ranges::find_if(rows_, [&](const Row& row) { return ranks_before(candidate, row.candidate); });
            if (hidden || place - rows_.begin() >= most_rows) continue;
            rows_.insert(place, {candidate, header.file, dm_galaxy, known});
            if (std::ssize(rows_) > most_rows) rows_.pop_back();
        }
    }

    void print(bool with_files) {
        if (hidden_ > 0) spdlog::info("{} candidates of known sources are not shown.", hidden_);
        if (rows_.empty()) return;
        const bool placed = std::ranges::any_of(rows_, [](const Row& row) { return !std::isnan(row.dm_galaxy); });
        std::size_t name_width = 0;
        for (const Row& row : rows_) name_width = std::max(name_width, row.known.size());
        const auto ending = [&](std::string_view rate, std::string_view over, std::string_view known,
                                std::string_view file) {
            std::string text = false_alarms_.seconds() > 0 ? fmt::format(" {:>10}", rate) : "";
            if (placed) text += fmt::format(" {:>12}", over);
            if (name_width > 0) text += fmt::format("  {:<{}}", known, std::max<std::size_t>(name_width, 5));
            return with_files ? fmt::format("{}  {}", text, file) : text;
        };
        if (count_ > most_rows) fmt::print("The best {} of {} candidates:\n", most_rows, count_);
        fmt::print("{:>6} {:>8} {:>12} {:>10} {:>10} {:>17} {:>6}{}\n", "id", "S/N", "time (s)", "DM", "width (ms)",
                   "band (MHz)", "score", ending("false/hour", "over Galaxy", "known", "file"));
        for (auto& [c, file, dm_galaxy, known] : rows_) {
            false_alarms_.rate(c);
            const char* beyond = c.features.dm_outside == 0 ? "" : c.features.dm_outside > c.dm ? ">" : "<";
            const double excess = c.dm - dm_galaxy;
            const std::string over = excess > 0 ? fmt::format("{:+.1f}", excess) : excess <= 0 ? "no" : "unknown";
            fmt::print("{:>6} {:>8.1f} {:>12.5f} {:>10} {:>10.3f} {:>17} {:>6}{}\n", c.id, c.snr, c.time_s,
                       fmt::format("{}{:.2f}", beyond, c.dm), 1e3 * c.width_s,
                       c.freq_high_mhz > 0 ? fmt::format("{:.1f}-{:.1f}", c.freq_low_mhz, c.freq_high_mhz) : "unknown",
                       c.features.score >= 0 ? fmt::format("{:.3f}", c.features.score) : "-",
                       ending(false_rate_text(c), over, known, file));
        }
    }

private:
    static constexpr std::ptrdiff_t most_rows = 10;
    struct Row {
        Candidate candidate;
        std::string file;
        double dm_galaxy = NAN;
        std::string known{};
    };

    bool hide_known_;
    FalseAlarms false_alarms_;
    std::vector<Row> rows_;
    std::int64_t count_ = 0, hidden_ = 0;
};

// Shows a run's progress, and at its end the best candidates of the observations that it has seen finish.
class Display final : public Watcher {
public:
    void started(const Header& header, std::size_t index, std::size_t count) override {
        file_ = header.file;
        index_ = index;
        count_ = count;
        found_ = 0;
        progress(0, 1);
    }

    void candidate(const Candidate& candidate) override { found_ += candidate.reason.empty() ? 1 : 0; }

    void progress(std::int64_t done, std::int64_t total) override {
        stop_if_asked();
        const double share = static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>(total, 1));
        bar_->show((static_cast<double>(index_) + share) / static_cast<double>(count_),
                   count_ > 1 ? fmt::format("file {} of {}", index_ + 1, count_) : fmt::format("{} found", found_));
    }

    void finished(const Summary& summary) override {
        if (summary.accepted > 0) with_candidates_.insert(file_);
        if (summary.seconds_read == 0) {  // a table
            return spdlog::info("{}: {} accepted, {} rejected, from {} rows in {} groups.", file_, summary.accepted,
                                summary.rejected, summary.hits, summary.groups);
        }
        spdlog::info("{}: {} accepted, {} rejected; {:.2f} s of data in {:.2f} s on {}, {:.1f} % masked.", file_,
                     summary.accepted, summary.rejected, summary.seconds_read, summary.wall_s, summary.device,
                     100 * summary.masked_share);
    }

    void print_table(const Destination& destination, std::span<const Outcome> outcomes, bool hide_known) {
        bar_.reset();
        if (with_candidates_.empty()) return;
        BestCandidates best(hide_known);
        for (const Outcome& outcome : outcomes) {
            const std::filesystem::path path = destination.folder / outcome.folder / store_name;
            if (!outcome.error.empty() || !Store::recognises(path)) continue;  // a task may have searched only a part
            const Store store(path);
            best.add(store, with_candidates_.contains(store.origin().header.file));
        }
        best.print(count_ > 1);
    }

private:
    std::optional<Progress> bar_{std::in_place};
    std::string file_;
    std::size_t index_ = 0, count_ = 1;
    std::int64_t found_ = 0;                 // in this observation
    std::set<std::string> with_candidates_;  // the files of those that are finished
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

int show_run(const Destination& destination, const std::function<std::vector<Outcome>(Watcher&)>& run,
             bool hide_known) {
    catch_stop_signals();
    Display display;
    const std::vector<Outcome> outcomes = run(display);
    display.print_table(destination, outcomes, hide_known);
    spdlog::info("The results are in {}", destination.folder.string());
    const auto failed = std::ranges::count_if(outcomes, [](const Outcome& outcome) { return !outcome.error.empty(); });
    if (failed > 0)
        spdlog::error("hodr: {} of {} observations failed; summary.json lists them.", failed, outcomes.size());
    return leave_quickly(failed > 0 ? status_failed : status_done);
}

}  // namespace hd::cli
