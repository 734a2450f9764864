#include <spdlog/spdlog.h>

#include "hd/report.hpp"
#include "pipeline/base/text/text.hpp"
#include "tools/command.hpp"
#include "tools/ranking.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

int plot(const Arguments& arguments) {
    PlotOptions options;
    if (arguments.has("format")) options.format = input::lower_case(arguments.text("format"));
    options.dpi = arguments.number("dpi", options.dpi);
    options.best = arguments.whole("best", options.best);
    options.rejected = arguments.has("rejected");
    options.ranking = ranking_of(arguments);
    options.hide_known = arguments.has("hide-known");
    parse_ids(arguments.list("id"), options.ids, options.named_ids);
    if (arguments.has("id") && (options.rejected || options.hide_known || arguments.has("best")))
        throw ConfigError("--id takes numbers of candidates, and does not go with --best, --rejected or --hide-known.");

    const auto stores = stores_of(arguments);
    const Destination destination{.folder = output_of(arguments, "plots"), .overwrite = arguments.has("overwrite")};
    const std::size_t count = write_plots(stores, destination, options).size();
    spdlog::info("Drew {} picture{} in {}", count, count == 1 ? "" : "s", destination.folder.string());
    return status_done;
}

Command plot_command() {
    const PlotOptions usual;
    return {.name = "plot",
            .usage = "RUN... [-o DIR] [options]",
            .summary = "draw a run's overview and candidates as PNG, PDF or SVG",
            .options = {{"output,o", "folder", "where the pictures go (default: plots, in the run's folder)"},
                        {"format", "png|pdf|svg", fmt::format("the kind of file (default: {})", usual.format)},
                        {"dpi", "dots", fmt::format("the resolution of a PNG (default: {})", usual.dpi)},
                        {"best", "count", fmt::format("draw this many of the best (default: {})", usual.best)},
                        by_option("--best"),
                        hide_known_option(),
                        {"rejected", "", "draw as many of the rejected candidates too"},
                        id_option("draw only these candidates"),
                        {"overwrite", "", "replace earlier pictures, once the new ones are complete"}},
            .run = plot};
}

const Listed plot_listed(50, plot_command);

}  // namespace
}  // namespace hd::cli
