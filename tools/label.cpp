#include <spdlog/spdlog.h>

#include "pipeline/batch/survey/merge.hpp"
#include "pipeline/results/labels/keep_labels.hpp"
#include "pipeline/results/tables/results.hpp"
#include "tools/command.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

/// Makes anew the table and the report above the folders of several observations, where there are such.
void refresh_merged(const std::filesystem::path& folder) {
    const auto folders = batch_folders(folder);
    if (!folders) return;
    std::vector<Outcome> outcomes;
    for (const auto& own : *folders) outcomes.push_back({.file = {}, .folder = own.filename().string(), .error = {}});
    const std::array names = {candidates_name, report_name};
    ResultFolder top({.folder = folder, .overwrite = true}, names);
    const auto stores = merge_candidates(folder, outcomes, top);
    if (std::filesystem::exists(folder / report_name)) draft_report(stores, top);
    top.commit();
}

int label(const Arguments& arguments) {
    const auto stores = stores_of(arguments);
    if (!arguments.has("labels")) throw ConfigError("Name the table to read with --labels. See --help.");
    const std::vector<LabelledRun> runs = labelled_runs(stores, arguments.list("labels"));
    for (std::size_t i = 0; i < stores.size(); ++i) keep_labels(stores[i], runs[i].candidates);
    for (const auto& run : arguments.operands) refresh_merged(run);
    spdlog::info("The run's store, tables and report now have them.");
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
