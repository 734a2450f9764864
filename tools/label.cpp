#include <spdlog/spdlog.h>

#include <map>

#include "pipeline/batch/survey/merge.hpp"
#include "pipeline/live/ingest/ingest_tables.hpp"
#include "pipeline/live/ingest/relabel.hpp"
#include "pipeline/results/labels/keep_labels.hpp"
#include "pipeline/results/tables/results.hpp"
#include "tools/command.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

namespace fs = std::filesystem;

/// Makes anew the table and the report above the folders of several observations.
void refresh_merged(const fs::path& folder, std::span<const fs::path> folders) {
    std::vector<Outcome> outcomes;
    for (const auto& own : folders) outcomes.push_back({.file = {}, .folder = own.filename().string(), .error = {}});
    const std::array names = {candidates_name, report_name};
    ResultFolder top({.folder = folder, .overwrite = true}, names);
    const auto stores = merge_candidates(folder, outcomes, top);
    if (std::filesystem::exists(folder / report_name)) draft_report(stores, top);
    top.commit();
}

/// Returns whether the tables at the top of an ingest's folder now have every label.
bool refresh_live(const fs::path& folder, std::span<const LabelledRun* const> runs) try {
    const std::size_t left = ingest::relabel(folder, runs);
    if (left > 0)
        spdlog::warn("{} of the labelled candidates have no row in {}.", left, (folder / candidates_name).string());
    return left == 0;
} catch (const OutputError& error) {
    spdlog::warn("{} does not have the labels until this command is given again: {}",
                 (folder / candidates_name).string(), error.what());
    return false;
}

int label(const Arguments& arguments) {
    const auto stores = stores_of(arguments);
    if (!arguments.has("labels")) throw ConfigError("Name the table to read with --labels. See --help.");
    const std::vector<LabelledRun> runs = labelled_runs(stores, arguments.list("labels"));
    std::map<fs::path, std::vector<const LabelledRun*>> by_top;
    for (std::size_t i = 0; i < stores.size(); ++i) {
        keep_labels(stores[i], runs[i].candidates);
        if (stores[i].filename() == store_name)
            by_top[fs::canonical(fs::absolute(stores[i]).parent_path()).parent_path()].push_back(&runs[i]);
    }
    bool everywhere = true;
    for (const auto& [top, own] : by_top) {
        if (const auto folders = batch_folders(top)) {
            refresh_merged(top, *folders);
        } else if (fs::exists(top / ingest::ledger_name)) {
            everywhere &= refresh_live(top, own);
        }
    }
    spdlog::info(everywhere ? "The run's store, tables and report now have them."
                            : "Each run's own store, tables and report now have them.");
    return status_done;
}

Command label_command() {
    return {.name = "label",
            .usage = "RUN... --labels FILE",
            .summary = "read labels, or FETCH's results, back into a run",
            .options = {{"labels", "file", "the report's labels.csv, or FETCH's results (may be repeated)", true}},
            .run = label};
}

const Listed label_listed(57, label_command);

}  // namespace
}  // namespace hd::cli
