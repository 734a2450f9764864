#include "hd/period.hpp"

#include <spdlog/spdlog.h>

#include "pipeline/base/text/refuse.hpp"
#include "tools/display.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"

namespace hd::cli {
namespace {

void print_periods(std::span<const SourcePeriod> found) {
    constexpr std::size_t most_rows = 10;
    if (found.empty()) return spdlog::info("No source repeats or has a name in a catalogue.");
    if (found.size() > most_rows) fmt::print("The best {} of {} sources:\n", most_rows, found.size());
    fmt::print("{:>18} {:>9} {:>7} {:>9} {:>9}  {}\n", "period (s)", "error", "pulses", "chance", "per hour", "source");
    const auto text = [](double value, int digits) {
        return std::isfinite(value) ? fmt::format("{:.{}g}", value, digits) : "-";
    };
    for (const SourcePeriod& own : found.first(std::min(found.size(), most_rows))) {
        fmt::print("{:>18} {:>9} {:>7} {:>9.2g} {:>9}  {}\n", text(own.period_s, 12), text(own.period_error, 2),
                   own.pulses, own.chance, text(3600 * static_cast<double>(own.pulses) / own.searched_s, 4),
                   input::printable(own.source));
    }
}

int search_periods(const Arguments& arguments) {
    if (arguments.operands.empty())
        throw ConfigError("Name a folder of hodr's results, or a table of times. See --help.");
    const Destination destination = destination_of(arguments);
    std::optional<Progress> bar(std::in_place);
    PeriodOptions options;
    options.min_period_s = arguments.number("min-period", options.min_period_s);
    options.max_period_s = arguments.number("max-period", options.max_period_s);
    options.threads = arguments.whole("threads", 0);
    if (arguments.has("telescope")) options.telescope = arguments.text("telescope");
    if (arguments.has("column")) options.column = arguments.text("column");
    options.progress = [&](double share) {
        stop_if_asked();
        bar->show(share, "searching");
    };
    catch_stop_signals();
    const std::vector<SourcePeriod> found = find_periods(arguments.operands, destination, options);
    bar.reset();
    print_periods(found);
    spdlog::info("The results are in {}", destination.folder.string());
    return status_done;
}

Command period_command() {
    std::vector<Option> options = destination_options();
    options.insert(options.end(),
                   {{"min-period", "s", fmt::format("the shortest to try (default: {})", PeriodOptions{}.min_period_s)},
                    {"max-period", "s", "the longest (default: half the longest observation)"},
                    {"column", "name", "of a table's times (default: mjd_bary, mjd, utc or time_s)"},
                    setting_option(find_setting("telescope"), "the run's"),
                    setting_option(find_setting("threads"))});
    return {.name = "period",
            .usage = "RUN|TABLE... -o DIR [options]",
            .summary = "find the period, waiting times and rate of each repeating source",
            .options = std::move(options),
            .run = search_periods};
}

const Listed period_listed(56, period_command);

}  // namespace
}  // namespace hd::cli
