#include "hd/fit.hpp"

#include <spdlog/spdlog.h>

#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/text/text.hpp"
#include "tools/analysis_options.hpp"
#include "tools/process.hpp"
#include "tools/progress.hpp"
#include "tools/ranking.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

BurstPictureOptions picture_options(const Arguments& arguments) {
    BurstPictureOptions options;
    if (arguments.has("format")) options.format = input::lower_case(arguments.text("format"));
    options.dpi = arguments.number("dpi", options.dpi);
    if (arguments.has("plot-dm")) options.dm = arguments.number("plot-dm", 0);
    options.seconds = arguments.number("plot-seconds", 0);
    if (arguments.has("plot-band")) {
        const Range band = parse_range("plot-band", arguments.text("plot-band"));
        options.low_mhz = band.low;
        options.high_mhz = band.high;
    }
    options.bin_samples = arguments.whole("plot-samples", 0);
    options.bin_channels = arguments.whole("plot-channels", 0);
    return options;
}

int fit_runs(const Arguments& arguments) {
    const auto stores = stores_of(arguments);
    const Destination destination{.folder = output_of(arguments, "fit"), .overwrite = arguments.has("overwrite")};
    std::optional<Progress> bar(std::in_place);
    FitOptions options{.radiometer = radiometer_of(arguments),
                       .min_snr = arguments.number("min-snr", 0),
                       .mask = !arguments.has("no-mask"),
                       .threads = arguments.whole("threads", 0),
                       .pictures = picture_options(arguments),
                       .progress = [&](double share) {
                           stop_if_asked();
                           bar->show(share, "fitting");
                       }};
    parse_ids(arguments.list("id"), options.ids, options.named_ids);
    if (arguments.has("dm")) options.dm = arguments.number("dm", 0);
    if (arguments.has("telescope")) options.telescope = arguments.text("telescope");
    if (arguments.has("data")) options.data_folder = arguments.text("data");
    catch_stop_signals();
    const FittedRuns fitted = fit_bursts(stores, destination, options);
    bar.reset();

    std::size_t components = 0, unfitted = 0;
    for (const FittedBurst& burst : fitted.bursts) {
        components += burst.components.size();
        unfitted += burst.components.empty();
    }
    spdlog::info("Fitted {} bursts with {} components. The results are in {}", fitted.bursts.size() - unfitted,
                 components, destination.folder.string());
    if (unfitted > 0) spdlog::warn("The data bear no fit of {} more, whose rows have 0 components.", unfitted);
    const auto failed =
        std::ranges::count_if(fitted.observations, [](const Outcome& outcome) { return !outcome.error.empty(); });
    if (failed > 0) spdlog::error("hodr: {} of {} observations failed.", failed, fitted.observations.size());
    return failed > 0 ? status_failed : status_done;
}

Command fit_command() {
    const BurstPictureOptions usual;
    return {.name = "fit",
            .usage = "RUN... [-o DIR] [options]",
            .summary = "fit each burst in the raw data: components, DM, scattering, drift and fluence",
            .options = {{"output,o", "folder", "where the results go (default: fit, in the run's folder)"},
                        {"overwrite", "", "replace earlier results, once the new ones are complete"},
                        {"dm", "pc/cm^3", "the source's known DM, at which all its bursts are then fitted"},
                        sefd_option("fluences and peak fluxes"),
                        polarisations_option(),
                        setting_option(find_setting("telescope"), "the run's"),
                        id_option("fit only the bursts of these candidates"),
                        {"min-snr", "S/N", "fit only bursts with a candidate as bright"},
                        {"data", "folder", "where the data files, or a live run's cuts, are now"},
                        {"no-mask", "", "use also the data that the cleaning masked"},
                        {"format", "png|pdf|svg|none", fmt::format("of the pictures (default: {})", usual.format)},
                        {"dpi", "dots", fmt::format("the resolution of a PNG (default: {})", usual.dpi)},
                        {"plot-dm", "pc/cm^3", "dedisperse the pictures at this DM (default: each burst's own)"},
                        {"plot-seconds", "s", "the time that a picture spans (default: to suit the burst)"},
                        {"plot-band", "LOW:HIGH", "the frequencies that it spans, MHz (default: all)"},
                        {"plot-samples", "count", "samples in one of its cells (default: to suit the burst)"},
                        {"plot-channels", "count", "channels in one of its cells (default: to suit the burst)"},
                        setting_option(find_setting("threads"))},
            .run = fit_runs};
}

const Listed fit_listed(53, fit_command);

}  // namespace
}  // namespace hd::cli
