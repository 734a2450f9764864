#include "tools/display.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/astrometry/galaxy.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"

namespace hd::cli {
namespace {

// Shows a run's progress, and keeps its best candidates for the closing table.
class Display final : public Watcher {
public:
    void started(const Header& header, std::size_t index, std::size_t count) override {
        file_ = header.file;
        dm_galaxy_ = pointing_of(header) ? galactic_of(*header.ra_deg, *header.dec_deg).dm : NAN;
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
        pending_.insert(place, {candidate, file_, dm_galaxy_});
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

    void print_table(const Destination& destination, std::span<const Outcome> outcomes) {
        bar_.reset();
        if (best_.empty()) return;
        name_best(destination, outcomes);
        const bool placed = std::ranges::any_of(best_, [](const Row& row) { return !std::isnan(row.dm_galaxy); });
        std::size_t name_width = 0;
        for (const Row& row : best_) name_width = std::max(name_width, row.known.size());
        const auto ending = [&](std::string_view over, std::string_view known, std::string_view file) {
            std::string text = placed ? fmt::format(" {:>12}", over) : "";
            if (name_width > 0) text += fmt::format("  {:<{}}", known, std::max<std::size_t>(name_width, 5));
            return count_ > 1 ? fmt::format("{}  {}", text, file) : text;
        };
        if (accepted_ > table_rows) fmt::print("The best {} of {} candidates:\n", table_rows, accepted_);
        fmt::print("{:>6} {:>8} {:>12} {:>10} {:>10} {:>17}{}\n", "id", "S/N", "time (s)", "DM", "width (ms)",
                   "band (MHz)", ending("over Galaxy", "known", "file"));
        for (const auto& [c, file, dm_galaxy, known] : best_) {
            const double excess = c.dm - dm_galaxy;
            const std::string over = excess > 0 ? fmt::format("{:+.1f}", excess) : excess <= 0 ? "no" : "unknown";
            fmt::print("{:>6} {:>8.1f} {:>12.5f} {:>10.2f} {:>10.3f} {:>17}{}\n", c.id, c.snr, c.time_s, c.dm,
                       1e3 * c.width_s,
                       c.freq_high_mhz > 0 ? fmt::format("{:.1f}-{:.1f}", c.freq_low_mhz, c.freq_high_mhz) : "unknown",
                       ending(over, known, file));
        }
    }

private:
    static constexpr std::ptrdiff_t table_rows = 10;
    struct Row {
        Candidate candidate;
        std::string file;
        double dm_galaxy = NAN;
        std::string known{};
    };

    /// From the stores, which hold what each observation's own settings made of its catalogues.
    void name_best(const Destination& destination, std::span<const Outcome> outcomes) {
        // The outcomes of a replay are named after its inputs, and not after the data.
        const bool named_alike = std::ranges::count(outcomes, best_.front().file, &Outcome::file) > 0;
        for (const Outcome& outcome : outcomes) {
            if (!outcome.error.empty() || (named_alike && std::ranges::count(best_, outcome.file, &Row::file) == 0))
                continue;
            const std::filesystem::path path = destination.folder / outcome.folder / store_name;
            if (!Store::recognises(path)) continue;  // a task may have searched only a part of it
            const Store store(path);
            const std::vector<Identity> identities = store.identities();
            for (Row& row : best_) {
                if (row.file == store.origin().header.file && row.known.empty())
                    row.known = input::printable(identity_of(identities, row.candidate.id).known);
            }
        }
    }

    std::optional<Progress> bar_{std::in_place};
    std::string file_;
    double dm_galaxy_ = NAN;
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
    display.print_table(destination, outcomes);
    spdlog::info("The results are in {}", destination.folder.string());
    const auto failed = std::ranges::count_if(outcomes, [](const Outcome& outcome) { return !outcome.error.empty(); });
    if (failed > 0)
        spdlog::error("hodr: {} of {} observations failed; summary.json lists them.", failed, outcomes.size());
    return leave_quickly(failed > 0 ? status_failed : status_done);
}

}  // namespace hd::cli
