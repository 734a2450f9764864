#include "hd/export.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>

#include "hd/error.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"
#include "tools/ranking.hpp"

namespace hd::cli {
namespace {

Candidate parse_event(const std::string& text) {
    std::vector<double> numbers;
    for (const std::string_view word : input::words(text, ", ")) numbers.push_back(input::to_number(word).value_or(-1));
    const auto fits = [](double number) { return number >= 0 && number <= 1e9; };
    if (numbers.size() != 3 || !std::ranges::all_of(numbers, fits) || numbers[2] == 0) {
        throw ConfigError("--at = '" + text +
                          "' is not an event. Give its time (s), DM and width (s), as in 2.03,475,0.002.");
    }
    Candidate event;
    event.time_s = numbers[0];
    event.dm = numbers[1];
    event.width_s = static_cast<float>(numbers[2]);
    return event;
}

ExportSelection selection_of(const Arguments& arguments) {
    ExportSelection selection{.rejected = arguments.has("rejected")};
    parse_ids(arguments.list("id"), selection.ids, selection.named_ids);
    selection.min_snr = arguments.number("min-snr", selection.min_snr);
    selection.min_dm = arguments.number("min-dm", selection.min_dm);
    selection.max_dm = arguments.number("max-dm", selection.max_dm);
    if (arguments.has("top")) {
        const std::int64_t top = arguments.whole("top", 0);
        if (top < 1) throw ConfigError(fmt::format("--top {} selects nothing. Give 1 or more.", top));
        selection.top = top;
    }
    selection.ranking = ranking_of(arguments);
    selection.hide_known = arguments.has("hide-known");
    if (arguments.has("label")) selection.label = parse_label(arguments.text("label"));
    if (!arguments.has("at")) return selection;
    for (const std::string other :
         {"rejected", "id", "min-snr", "min-dm", "max-dm", "top", "by", "hide-known", "label"}) {
        if (arguments.has(other))
            throw ConfigError("--at takes the place of the candidates. Leave out --" + other + ".");
    }
    selection.instead = parse_event(arguments.text("at"));
    return selection;
}

void check_options_apply(const Arguments& arguments) {
    const std::string format = input::lower_case(arguments.text("to"));
    for (const auto& [option, formats] :
         {std::pair{"margin", "fil or your"}, {"cuts", "your"}, {"voevent", "voevent"}}) {
        if (arguments.has(option) && std::ranges::count(input::words(formats), format) == 0) {
            throw ConfigError(
                fmt::format("--{} does nothing for --to {}. Use it with --to {}.", option, format, formats));
        }
    }
}

WholeOptions whole_options(const Arguments& arguments) {
    WholeOptions whole{.wanted = arguments.has("whole"),
                       .raw = arguments.has("raw"),
                       .averaging = {arguments.whole("samples", 1), arguments.whole("channels", 1)}};
    for (const std::string& list : arguments.list("dm")) {
        for (const std::string_view dm : input::words(list, ", ")) whole.dms.push_back(parse_number("--dm", dm));
    }
    return whole;
}

int export_candidates(const Arguments& arguments) {
    check_options_apply(arguments);
    const auto runs = arguments.files();
    const Destination destination{.folder = arguments.text("output"), .overwrite = arguments.has("overwrite")};
    std::optional<Progress> bar(std::in_place);
    const ExportOptions options{.format = arguments.text("to"),
                                .selection = selection_of(arguments),
                                .data_folder = arguments.has("data") ? arguments.text("data") : "",
                                .mask = !arguments.has("no-mask"),
                                .cuts = arguments.has("cuts"),
                                .margin_s = arguments.number("margin", default_cut_margin_s),
                                .voevent = parse_voevent_options(arguments.list("voevent")),
                                .machine = arguments.settings(),
                                .progress =
                                    [&](double share) {
                                        stop_if_asked();
                                        bar->show(share, "exporting");
                                    },
                                .whole = whole_options(arguments)};
    catch_stop_signals();
    const Exported done = export_runs(runs, destination, options);
    bar.reset();
    const auto counted = [](std::size_t count, std::string_view noun) {
        return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
    };
    spdlog::info("Exported {} to {} ({}).",
                 done.whole > 0 ? counted(done.whole, "observation") : counted(done.candidates, "candidate"),
                 destination.folder.string(), counted(done.files, "file"));
    if (done.failed > 0) spdlog::error("hodr: {} could not be exported.", counted(done.failed, "observation"));
    return leave_quickly(done.failed > 0 ? status_failed : status_done);
}

Command export_command() {
    Command command{
        .name = "export",
        .usage = "RUN|FILE... --to FORMAT -o OUT [options]",
        .summary = "write candidates, cuts, dedispersed series or cleaned data for other tools",
        .options = {{"to", "format",
                     "heimdall, fetch, your, presto, transientx, voevent, fil, series or dat (required)"},
                    {"output,o", "folder", "where the files go; or one file, with the format's ending (required)"},
                    {"overwrite", "", "replace files of the same names, once the new ones are complete"},
                    {"data", "folder", "where the data files are now, if they were moved or copied"},
                    {"min-snr", "S/N", "only candidates this bright or brighter"},
                    {"min-dm", "pc/cm^3", "only candidates at this DM or above"},
                    {"max-dm", "pc/cm^3", "only candidates at this DM or below"},
                    {"top", "count", "only the brightest so many"},
                    by_option("--top"),
                    hide_known_option(),
                    {"label", "real|interference", "only candidates that `hodr label` has given this label"},
                    id_option("only these candidates"),
                    {"rejected", "", "the rejected candidates too"},
                    {"at", "time,dm,width", "an event of your own in place of the candidates; seconds and pc/cm^3"},
                    {"margin", "s",
                     fmt::format("what a cut holds on either side of the sweep (default: {})", default_cut_margin_s)},
                    {"cuts", "", "your: write cuts and name those in the table, even if it can read the data"},
                    {"no-mask", "", "fetch, your, whole data: keep what the run masked"},
                    {"voevent", "key=value",
                     "what the data cannot tell, such as role=observation or tsys=28 (may be repeated)", true},
                    {"dm", "pc/cm^3,...", "series, dat: dedisperse at these DMs (may be repeated)", true},
                    {"whole", "", "fil: all of a run's data in place of cuts, as for a data file"},
                    {"raw", "", "whole fil: the values as recorded, with no masks, scaling or cleaning"},
                    {"samples", "count", "whole data: average so many samples into one"},
                    {"channels", "count", "whole fil: average so many channels into one"},
                    {"no-clean", "", "whole data: scale and mask the channels, but leave the RFI in"},
                    {"no-join", "", "take each data file as an observation of its own"},
                    {"device", "auto|cpu|cuda[:N]", "where FETCH's images are computed (default: auto)"}},
        .run = export_candidates};
    for (const char* name : {"threads", "start", "duration", "zap", "mask", "signedness", "bit_order", "intensity"})
        command.options.push_back(setting_option(find_setting(name)));
    return command;
}

const Listed export_listed(60, export_command);

}  // namespace
}  // namespace hd::cli
