#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/analysis/learn/examples.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

std::vector<Example> examples_of(const Arguments& arguments, const Settings& machine) {
    const auto stores = stores_of(arguments);
    std::vector<Example> examples = labelled_examples(labelled_runs(stores, arguments.list("labels")));
    if (!arguments.has("inject")) return examples;
    const std::int64_t count = arguments.whole("inject", 0);
    if (count < least_examples || count > 1'000'000)
        throw ConfigError(fmt::format("--inject = {} is out of range. Use {} to 1000000.", count, least_examples));
    Progress bar;
    const auto show = [&](double share) {
        stop_if_asked();
        bar.show(share, "injecting");
    };
    catch_stop_signals();
    std::ranges::move(injected_examples(stores, {.count = count,
                                                 .data_folder = arguments.has("data") ? arguments.text("data") : "",
                                                 .device = machine.device,
                                                 .threads = machine.threads,
                                                 .progress = show}),
                      std::back_inserter(examples));
    return examples;
}

int learn(const Arguments& arguments) {
    const Settings settings = arguments.settings();
    const ScoreModel start = ScoreModel::load(settings.weights);
    const std::filesystem::path file = arguments.text("output");
    const std::string name = file.filename().string();
    std::error_code unknown;
    if (name.empty() || std::filesystem::is_directory(file, unknown))
        throw ConfigError("--output = '" + file.string() + "' is no name for a file. Give one such as site.json.");
    if (!arguments.has("overwrite") && std::filesystem::exists(file, unknown))
        throw OutputError(file.string() + " is there already. Choose another name, or replace it with --overwrite.");
    const std::array<std::string_view, 1> names = {name};
    ResultFolder folder({.folder = file.has_parent_path() ? file.parent_path() : ".", .overwrite = true}, names);

    const std::vector<Example> examples = examples_of(arguments, settings);
    const auto real = std::ranges::count(examples, true, &Example::real);
    const auto others = std::ssize(examples) - real;
    if (std::min(real, others) < least_examples) {
        throw InputError(fmt::format(
            "There are {} real and {} false candidates to learn from, and it takes {} of each that have a score. Label "
            "more, add bursts with --inject, or name more runs.",
            real, others, least_examples));
    }
    const Trained trained = (arguments.has("afresh") ? fit_afresh : refit)(start, examples);
    write_file(folder.draft(name), trained.model.json());
    folder.commit();
    fmt::print(
        "Of {} real and {} false candidates, a real one outranked a false one {:.1f} % of the time.\n"
        "With the new weights it does so {:.1f} % of the time, among those held back from the fit.\n",
        real, others, 100 * trained.order_before, 100 * trained.order_after);
    spdlog::info("Search or replay with --weights {}", file.string());
    return status_done;
}

Command learn_command() {
    return {
        .name = "learn",
        .usage = "RUN... -o WEIGHTS [options]",
        .summary = "refit the score to a site, from labels or from injected bursts",
        .options = {{"output,o", "file", "where the new weights go (required)"},
                    {"overwrite", "", "replace an earlier file"},
                    {"labels", "file", "labels or FETCH's results, besides those in the runs (may be repeated)", true},
                    {"inject", "count", "also learn this many injected bursts as real, and the background as false"},
                    {"data", "folder", "where the data files are now, if they were moved or copied"},
                    {"afresh", "", "start from nothing, which takes many thousands of examples"},
                    setting_option(find_setting("weights")),
                    setting_option(find_setting("device")),
                    setting_option(find_setting("threads"))},
        .run = learn};
}

const Listed learn_listed(58, learn_command);

}  // namespace
}  // namespace hd::cli
