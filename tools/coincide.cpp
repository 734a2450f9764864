#include "pipeline/live/coincide/coincide.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/live/coincide/rows.hpp"
#include "tools/band.hpp"
#include "tools/display.hpp"
#include "tools/process.hpp"
#include "tools/triggers.hpp"

namespace hd::cli {
namespace {

double within(const Arguments& arguments, const std::string& name, double low, double high, double fallback = 0) {
    const double value = arguments.number(name, fallback);
    if (!arguments.has(name) || (value >= low && value <= high)) return value;
    throw ConfigError(fmt::format("--{} = {} is out of range. Give a number from {} to {}.", name, value, low, high));
}

int count(const Arguments& arguments, const std::string& name) {
    within(arguments, name, 1, 1e6);
    return static_cast<int>(arguments.whole(name, 0));
}

beams::Options options_of(const Arguments& arguments) {
    beams::Options options;
    options.rules = {.most_beams = count(arguments, "max-beams"),
                     .radius_deg = within(arguments, "radius", 1e-6, 180),
                     .sidelobe = within(arguments, "sidelobe", 0, 1, beams::Rules{}.sidelobe)};
    options.beams = count(arguments, "beams");
    if (arguments.has("band")) options.band_mhz = parse_band(arguments.text("band"));
    if (arguments.has("wait")) options.wait_s = within(arguments, "wait", 0, 3600);
    if (arguments.has("positions")) options.positions = beams::read_positions(arguments.text("positions"));
    return options;
}

beams::Totals serve(const Arguments& arguments, const std::filesystem::path& folder) {
    if (!arguments.operands.empty() || arguments.has("overwrite")) {
        throw ConfigError("With --listen, candidates come from the network and are appended. Leave out " +
                          (arguments.operands.empty() ? "--overwrite" : arguments.operands.front().string()) + ".");
    }
    if (folder.empty()) throw ConfigError("The folder for the results has no name. Give it one.");
    const Address address = parse_listening_address("--listen", arguments.text("listen"));
    const beams::Options options = options_of(arguments);
    const TriggerOptions triggers = triggers_of(arguments, folder);
    for (const std::string& name : triggers.receivers) {
        if (input::lower_case(name).starts_with("coincidencer:")) {
            throw ConfigError(name + " expects beams, not their coincidences. Have the beams send to it.");
        }
    }
    prepare_to_serve();
    const std::stop_token stop = stop_on_signals();
    Dispatcher dispatcher(triggers);
    return beams::coincide_live(address, options, folder, dispatcher, stop);
}

int coincide(const Arguments& arguments) {
    const Destination destination = destination_of(arguments);
    const bool live = arguments.has("listen");
    if (!live && (arguments.has("trigger") || arguments.has("wait"))) {
        throw ConfigError("--trigger and --wait are for live beams. Add --listen, or leave them out.");
    }
    const beams::Totals totals = live ? serve(arguments, destination.folder)
                                      : beams::coincide_stored(arguments.files(), options_of(arguments), destination);
    spdlog::info("{} candidates: {} events kept, {} rejected. See {}", totals.detections, totals.kept, totals.rejected,
                 (destination.folder / beams::events_name).string());
    if (totals.unwritten == 0) return status_done;
    throw OutputError(
        fmt::format("{} lines could not be written to {}.", totals.unwritten, destination.folder.string()));
}

Command coincide_command() {
    std::vector<Option> options = {
        {"output,o", "folder", "where the results go (required)"},
        {"overwrite", "", "replace earlier results, once the new ones are complete"},
        {"max-beams", "count", "an event in more beams is interference (default: a tenth of the beams, at least 4)"},
        {"radius", "deg",
         "an event in a beam this far from all brighter ones is interference (default: 1.8 times the beams' spacing)"},
        {"sidelobe", "share",
         fmt::format("beams below this share of an event's S/N count for neither (default: {})",
                     beams::Rules{}.sidelobe)},
        {"positions", "file",
         "a table of beam, ra_deg and dec_deg, or of beam, x_arcmin and y_arcmin (default: the headers')"},
        {"beams", "count", "how many beams there are (default: those of the table or the inputs)"},
        {"band", "low-high", "the band of Heimdall's candidates, in MHz"},
        {"listen", "[host:]port",
         "take JSON triggers and Heimdall's messages by TCP and UDP (default host: 127.0.0.1)"},
        {"wait", "s", "how long to wait for other beams (default: 1 for triggers, 20 for Heimdall's blocks)"}};
    std::ranges::copy(trigger_options(), std::back_inserter(options));
    return {.name = "coincide",
            .usage = "INPUT... -o DIR [options], or --listen PORT -o DIR [options]",
            .summary = "tell bursts from interference by the beams that see them",
            .options = std::move(options),
            .run = coincide};
}

const Listed coincide_listed(80, coincide_command);

}  // namespace
}  // namespace hd::cli
