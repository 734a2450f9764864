#include "hd/replay.hpp"

#include <algorithm>
#include <tuple>

#include "hd/error.hpp"
#include "pipeline/live/triggers/rehearsal.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "tools/band.hpp"
#include "tools/command.hpp"
#include "tools/display.hpp"
#include "tools/process.hpp"
#include "tools/ranking.hpp"
#include "tools/triggers.hpp"

namespace hd::cli {
namespace {

double speed_of(const Arguments& arguments) {
    const double speed = arguments.number("speed", arguments.has("pace") ? 1 : HUGE_VAL);
    if (speed < 1e-3) throw ConfigError("--speed = " + arguments.text("speed") + " is too slow. Give 0.001 or more.");
    return speed;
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
    if (!arguments.has("trigger")) {
        if (arguments.has("pace") || arguments.has("speed")) {
            throw ConfigError("There is nobody to send the run to. Name a receiver with --trigger.");
        }
        return show_run(
            destination, [&](Watcher& shown) { return hd::replay(inputs, destination, options, shown); },
            arguments.has("hide-known"));
    }
    const double speed = speed_of(arguments);
    options.resume = false;  // nothing is sent until all has been replayed
    check_destination(destination);
    Dispatcher dispatcher(triggers_of(arguments, destination.folder));
    return show_run(
        destination,
        [&](Watcher& shown) {
            Rehearsal rehearsal(shown);
            std::vector<Outcome> outcomes = hd::replay(inputs, destination, options, rehearsal);
            rehearsal.send(dispatcher, speed, stop_if_asked);
            dispatcher.finish();
            return outcomes;
        },
        arguments.has("hide-known"));
}

Command replay_command() {
    std::vector<Option> options = destination_options();
    options.push_back({"data", "folder", "where a run's data files are now, if they were moved or copied"});
    options.push_back({"tsamp", "s", "the sample time of a table whose rows do not tell it"});
    options.push_back({"band", "low-high", "the band of a table whose rows do not give it, in MHz"});
    options.push_back({"pace", "", "send each trigger when its sweep would end, as if the run were being observed"});
    options.push_back({"speed", "factor", "as --pace, but this many times as fast"});
    options.push_back(hide_known_option(" from the table that is printed"));
    std::ranges::copy(trigger_options(), std::back_inserter(options));
    return {.name = "replay",
            .usage = "INPUT... -o DIR [options]",
            .summary = "group, sift, threshold and send again, from stored runs or other tools' tables",
            .options = with_settings(std::move(options), true),
            .run = replay};
}

const Listed replay_listed(30, replay_command);

}  // namespace
}  // namespace hd::cli
