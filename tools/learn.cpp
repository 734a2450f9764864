#include <spdlog/spdlog.h>

#include "pipeline/base/io/text_file.hpp"
#include "pipeline/results/labels/read_labels.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/search/score/training.hpp"
#include "tools/command.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

int learn(const Arguments& arguments) {
    std::vector<LabelledRun> runs;
    for (const auto& path : stores_of(arguments)) {
        const Store store(path);
        runs.push_back({store.origin().header, store.candidates()});
    }
    for (const std::string& table : arguments.list("labels")) read_labels(table, runs);
    std::vector<Example> examples;
    for (const LabelledRun& run : runs) {
        for (const Candidate& c : run.candidates) {
            if (auto inputs = score_inputs(c); inputs && !c.label.empty())
                examples.push_back({*inputs, c.label == "real"});
        }
    }
    const Trained trained = (arguments.has("afresh") ? fit_afresh : refit)(ScoreModel::load({}), examples);
    write_file(arguments.text("output"), trained.model.json());
    spdlog::info("{} examples: order {:.4f} before, {:.4f} after", examples.size(), trained.order_before,
                 trained.order_after);
    return status_done;
}

Command learn_command() {
    return {.name = "learn",
            .usage = "RUN... -o WEIGHTS [options]",
            .summary = "refit the score to a site, from labels",
            .options = {{"output,o", "file", "where the weights go, for --weights"},
                        {"labels", "file", "a table of labels from the report (may be repeated)", true},
                        {"afresh", "", "start from nothing, which takes many thousands of labels"}},
            .run = learn};
}

const Listed learn_listed(58, learn_command);

}  // namespace
}  // namespace hd::cli
