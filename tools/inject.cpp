#include "hd/inject.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/analysis/completeness/population.hpp"
#include "tools/analysis_options.hpp"
#include "tools/command.hpp"
#include "tools/display.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"

namespace hd::cli {
namespace {

Population population_of(const Arguments& arguments) {
    Population population{.radiometer = radiometer_of(arguments)};
    population.count = arguments.whole("count", population.count);
    population.seed = static_cast<std::uint64_t>(arguments.whole("seed", static_cast<std::int64_t>(population.seed)));
    population.spacing_s = arguments.number("spacing", population.spacing_s);
    for (const inject::Property& property : inject::properties) {
        const std::string flag(property.flag);
        if (arguments.has(flag)) population.*property.range = parse_range(flag, arguments.text(flag));
    }
    return population;
}

std::string interval(const Estimate& estimate, int decimals, double factor = 1) {
    const auto text = [&](double value) { return fmt::format("{:.{}f}", factor * value, decimals); };
    if (!std::isnan(estimate.low + estimate.high))
        return fmt::format("{} ({} to {})", text(estimate.value), text(estimate.low), text(estimate.high));
    if (!std::isnan(estimate.low)) return "over " + text(estimate.low);
    if (!std::isnan(estimate.high)) return "under " + text(estimate.high);
    return "too few pulses to tell";
}

void print_result(const Completeness& completeness, double threshold) {
    const auto count = [&](Injection::Fate fate) {
        return std::ranges::count(completeness.injections, fate, &Injection::fate);
    };
    using enum Injection::Fate;
    fmt::print("{} pulses: {} found, {} rejected, {} missed, {} confused with what the data already held.\n",
               completeness.injections.size(), count(found), count(rejected), count(missed), count(confused));
    const auto line = [](const std::string& name, const std::string& value) {
        fmt::print("  {:<34}{}\n", name, value);
    };
    fmt::print("With 95 % confidence intervals:\n");
    line("per cent found", interval(completeness.share_found, 1, 100));
    line("S/N of 50 % completeness", interval(completeness.snr_50, 2));
    line("S/N of 90 % completeness", interval(completeness.snr_90, 2));
    if (completeness.population.radiometer) {
        const int decimals = completeness.fluence_50.value < 0.1 ? 4 : completeness.fluence_50.value < 10 ? 3 : 1;
        line("Jy ms of 50 % completeness", interval(completeness.fluence_50, decimals));
        line("Jy ms of 90 % completeness", interval(completeness.fluence_90, decimals));
    }
    line(fmt::format("S/N recovered, from {:g} up", 2 * threshold), interval(completeness.recovered, 3));
}

int inject_pulses(const Arguments& arguments) {
    const auto files = files_of(arguments);
    const Destination destination = destination_of(arguments);
    const Settings settings = arguments.settings();
    const Population population = population_of(arguments);
    catch_stop_signals();
    std::optional<Progress> bar(std::in_place);
    const Completeness completeness =
        measure_completeness(files, settings, population, destination, [&](const InjectionProgress& at) {
            stop_if_asked();
            // Later searches of a file would repeat the remarks of the first.
            spdlog::set_level(at.pass > 0 ? spdlog::level::warn : spdlog::level::info);
            bar->show(at.share, fmt::format("search {} of {}", at.pass + 1, at.passes + 1));
        });
    spdlog::set_level(spdlog::level::info);
    bar.reset();
    print_result(completeness, settings.threshold);
    spdlog::info("The results are in {}", destination.folder.string());
    const auto& outcomes = completeness.observations;
    const auto failed = std::ranges::count_if(outcomes, [](const Outcome& outcome) { return !outcome.error.empty(); });
    if (failed > 0)
        spdlog::error("hodr: {} of {} observations failed; completeness.json lists them.", failed, outcomes.size());
    return failed > 0 ? status_failed : status_done;
}

Command inject_command() {
    const Population usual;
    std::vector<Option> options = search_options();
    options.push_back({"count", "number", fmt::format("pulses, shared among the files (default: {})", usual.count)});
    for (const inject::Property& property : inject::properties) {
        const std::string unit = property.unit.empty() ? "" : fmt::format(", {}", property.unit);
        options.push_back({std::string(property.flag), "LOW[:HIGH]",
                           fmt::format("{}{} (default: {})", property.help, unit, property.fallback)});
    }
    options.push_back({"spacing", "s", "least time between the pulses of one search (default: 1 s, or 30 widths)"});
    options.push_back({"seed", "number", fmt::format("of the pulses (default: {})", usual.seed)});
    options.insert(options.end(), {sefd_option("completeness in Jy ms"), polarisations_option()});
    return {.name = "inject",
            .usage = "FILE|FOLDER... -o DIR [options]",
            .summary = "add pulses to your own data, and measure how many a search finds",
            .options = with_settings(std::move(options)),
            .run = inject_pulses};
}

const Listed inject_listed(130, inject_command);

}  // namespace
}  // namespace hd::cli
