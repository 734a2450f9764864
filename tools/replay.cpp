#include "hd/replay.hpp"

#include <algorithm>
#include <tuple>

#include "hd/error.hpp"
#include "pipeline/input/text.hpp"
#include "tools/command.hpp"
#include "tools/display.hpp"

namespace hd::cli {
namespace {

std::pair<double, double> parse_band(const std::string& text) {
    std::string range = input::lower_case(text);
    if (range.ends_with("mhz")) range.resize(range.size() - 3);
    const auto edges = input::words(range, " -:,");
    const auto edge = [&](std::size_t i) { return edges.size() == 2 ? input::to_number(edges[i]).value_or(0) : 0; };
    if (edge(0) <= 0 || edge(1) <= 0) {
        throw ConfigError("--band = '" + text + "' is not a band. Give its edges in MHz, as in 1182-1582.");
    }
    return {std::min(edge(0), edge(1)), std::max(edge(0), edge(1))};
}

int replay(const Arguments& arguments) {
    const auto inputs = arguments.files();
    const Destination destination = destination_of(arguments);
    ReplayOptions options;
    options.change = [&](const Settings& stored) { return arguments.settings(stored); };
    options.tsamp = arguments.number("tsamp", 0);
    if (arguments.has("data")) options.data_folder = arguments.text("data");
    if (arguments.has("band"))
        std::tie(options.freq_low_mhz, options.freq_high_mhz) = parse_band(arguments.text("band"));
    return show_run(destination, [&](Watcher& watcher) { return hd::replay(inputs, destination, options, watcher); });
}

Command command() {
    std::vector<Option> options = destination_options();
    options.push_back({"data", "folder", "where a run's data files are now, if they were moved or copied"});
    options.push_back({"tsamp", "s", "the sample time of a table whose rows do not tell it"});
    options.push_back({"band", "low-high", "the band of a table whose rows do not give it, in MHz"});
    return {.name = "replay",
            .usage = "INPUT... -o DIR [options]",
            .summary = "group, sift and threshold again, from stored runs or other tools' tables",
            .options = with_settings(std::move(options), true),
            .run = replay};
}

const Listed listed(30, command);

}  // namespace
}  // namespace hd::cli
