#include "hd/waterfall.hpp"

#include <spdlog/fmt/fmt.h>

#include <cmath>

#include "hd/error.hpp"
#include "pipeline/analysis/bursts/grid.hpp"
#include "pipeline/analysis/bursts/run_data.hpp"

namespace hd {
namespace {

constexpr double most_waterfall_cells = 1 << 28;
/// The noise is measured in this many bins on either side.
constexpr int waterfall_noise_bins = 256;

void check_waterfall(const Header& header, const WaterfallOptions& options) {
    if (!(options.first_s < options.end_s && std::abs(options.first_s) + std::abs(options.end_s) < 1e8)) {
        throw ConfigError(
            fmt::format("The stretch from {} to {} s is empty. End it later.", options.first_s, options.end_s));
    }
    if (!(std::abs(options.dm) <= 1e6)) throw ConfigError(fmt::format("The DM is {}. Give one up to 1e6.", options.dm));
    if (options.bin_samples < 1 || options.bin_samples > header.samples || options.bin_channels < 1) {
        throw ConfigError(fmt::format("A cell cannot be {} samples by {} channels. Give from 1 to what the data have.",
                                      options.bin_samples, options.bin_channels));
    }
    const double bins = (options.end_s - options.first_s) / header.tsamp / static_cast<double>(options.bin_samples);
    if (bins * header.channels() > most_waterfall_cells) {
        throw ConfigError(
            fmt::format("{:.0f} bins of {} channels are over 2^28 cells. Ask for less time, or average more samples.",
                        bins, header.channels()));
    }
}

}  // namespace

Waterfall read_waterfall(const Source& source, const WaterfallOptions& options, std::span<const MaskedRegion> masks) {
    const Header& header = source.header();
    check_waterfall(header, options);
    const double bin_s = static_cast<double>(options.bin_samples) * header.tsamp;
    const int margin = options.normalise ? waterfall_noise_bins : 0;
    const bursts::Interval asked{options.first_s, options.end_s};
    bursts::Window window(source, options.dm, asked.widened(margin * bin_s), options.bin_samples, masks);
    // The stretch itself counts towards the noise only where there is too little around it.
    const double around_s = std::clamp(asked.first_s, 0.0, margin * bin_s) +
                            std::clamp(header.seconds() - asked.end_s, 0.0, margin * bin_s);
    if (options.normalise) window.normalise(around_s >= margin * bin_s ? asked : bursts::Interval{}, asked);
    const bursts::Grid grid(window, options.bin_channels, false);

    Waterfall out{grid.time_of(margin), bin_s, grid.bins - 2 * margin, {}, {}};
    for (std::size_t row = 0; row < grid.rows.size(); ++row) {
        out.freq_mhz.push_back((grid.rows[row].low_mhz + grid.rows[row].high_mhz) / 2);
        for (int i = margin; i < margin + out.bins; ++i) {
            const float weight = grid.weights_of(row)[i];
            out.values.push_back(weight > 0 ? grid.values_of(row)[i] * (options.normalise ? std::sqrt(weight) : 1)
                                            : NAN);
        }
    }
    return out;
}

Waterfall read_waterfall(const std::filesystem::path& store, const WaterfallOptions& options, bool masked,
                         const std::filesystem::path& data_folder) {
    const Store run(store);
    auto [source, masks] = bursts::open_run_data(store, run.origin(), data_folder);
    if (masked) std::ranges::copy(bursts::masks_of(run), std::back_inserter(masks));
    return read_waterfall(*source, options, masks);
}

}  // namespace hd
