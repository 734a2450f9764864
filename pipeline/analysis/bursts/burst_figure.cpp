#include "pipeline/analysis/bursts/burst_figure.hpp"

#include <spdlog/fmt/fmt.h>

#include <cmath>

#include "hd/error.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/results/plot/axes.hpp"
#include "pipeline/results/plot/labels.hpp"

namespace hd::bursts {
namespace {

constexpr double page_width = 510, page_height = 250;
constexpr double first_left = 43, column_width = 130, column_gap = 15;
constexpr double profile_top = 44, profile_height = 46, spectrum_top = profile_top + profile_height + 4;
/// Unless the resolution is given, cells are as small as keeps about this S/N in those of the burst.
constexpr double cell_snr = 2.5;
constexpr double most_columns = 400;

/// The cells that are shown, in units of their noise, and their sums over the rows.
struct Panel {
    report::Image image;
    std::vector<plot::Point> profile;
};

class BurstFigure {
public:
    BurstFigure(const ClusterFit& fit, const ClusterFit::Burst& burst, const BurstPictureOptions& options)
        : model_(fit.chosen().solution.model),
          dm_(options.dm.value_or(std::isnan(burst.fitted.dm_structure.value) ? model_.dm
                                                                              : burst.fitted.dm_structure.value)),
          times_(shown_times(fit, burst, options)),
          zero_s_(fit.times_of(burst.components, dm_, 0).first_s),
          grid_(shown_grid(fit, burst, options)),
          rendering_(render(model_, grid_, evaluate(model_, grid_, fit.chosen().noise).rows)),
          first_(static_cast<int>(std::max((times_.first_s - grid_.first_s) / grid_.bin_s, 0.0))),
          end_(std::clamp(static_cast<int>(std::ceil((times_.end_s - grid_.first_s) / grid_.bin_s)), first_ + 1,
                          grid_.bins)),
          band_{options.high_mhz > 0 ? options.low_mhz : grid_.low_mhz(),
                options.high_mhz > 0 ? options.high_mhz : grid_.high_mhz()} {
        for (std::size_t i = 0; i < grid_.values.size(); ++i)
            brightest_ = std::max(brightest_, rendering_.model[i] * std::sqrt(grid_.weights[i]));
    }

    void draw(plot::Figure& figure) const {
        const std::array panels = {panel(1, 1), panel(1, 0), panel(0, 1)};
        const std::array titles = {fmt::format("Data, at DM {:.6g}", dm_), std::string("Model"),
                                   std::string("Residual")};
        const auto [least, most] = std::ranges::minmax(panels.front().profile, {}, &plot::Point::y);
        const double highest = std::max(most.y, std::ranges::max(panels[1].profile, {}, &plot::Point::y).y);
        const plot::Axis time{panels.front().image.left, panels.front().image.right, "Time (ms)"};
        for (std::size_t i = 0; i < panels.size(); ++i) {
            const double left = first_left + static_cast<double>(i) * (column_width + column_gap);
            plot::Axis level = plot::around(std::min(least.y, -3.0), std::max(highest, 3.0), i == 0 ? "S/N" : "");
            level.numbered = i == 0;
            plot::Axes top(figure, {left, profile_top, column_width, profile_height},
                           {.low = time.low, .high = time.high, .numbered = false}, level);
            if (i == 1) top.line(panels.front().profile, {.colour = report::muted, .width = 0.5});
            top.line(panels[i].profile, {.colour = i == 1 ? report::categories[1] : report::ink, .width = 0.7});
            top.finish(titles[i]);

            const plot::Box box{left, spectrum_top, column_width, page_height - 29 - spectrum_top};
            plot::Axes spectrum(
                figure, box, time,
                {.low = band_.low, .high = band_.high, .label = i == 0 ? "Frequency (MHz)" : "", .numbered = i == 0});
            spectrum.image(panels[i].image, report::brightness);
            spectrum.finish();
            if (i + 1 < panels.size()) continue;
            plot::colour_bar(figure, {box.right() + 5, box.top, 6, box.height},
                             {panels[i].image.low, panels[i].image.high, "S/N of a cell"}, report::brightness);
        }
    }

private:
    [[nodiscard]] Interval shown_times(const ClusterFit& fit, const ClusterFit::Burst& burst,
                                       const BurstPictureOptions& options) const {
        const Interval own = fit.times_of(burst.components, dm_, 3.5);
        return options.seconds > 0 ? Interval{own.middle_s(), own.middle_s()}.widened(options.seconds / 2) : own;
    }

    [[nodiscard]] Grid shown_grid(const ClusterFit& fit, const ClusterFit::Burst& burst,
                                  const BurstPictureOptions& options) const {
        const Header& header = *fit.chosen().grid.header;
        double width_s = HUGE_VAL, band_mhz = 0;
        for (const std::size_t k : burst.components)
            width_s = std::min(width_s, model_.width_s(model_.components[k], fit.chosen().grid));
        for (const FittedComponent& c : burst.fitted.components) band_mhz = std::max(band_mhz, c.band_mhz.value);
        const double cells = square(burst.fitted.snr / cell_snr) / static_cast<double>(burst.components.size());
        const double across = std::clamp(std::sqrt(cells / 4), 3.0, 10.0), up = std::clamp(cells / across, 6.0, 64.0);
        const double samples = std::max(width_s / across, times_.length_s() / most_columns) / header.tsamp;
        const double channels = std::min(band_mhz / header.channel_mhz / up, header.channels() / 16.0);
        const auto chosen = [](std::int64_t given, double suited) {
            return given > 0 ? given : std::max<std::int64_t>(std::llround(suited), 1);
        };
        const Window window = fit.read(dm_, times_);
        const std::int64_t factor =
            std::clamp<std::int64_t>(chosen(options.bin_samples, samples) / window.bin_samples, 1, window.bins);
        Grid grid = Grid(window, chosen(options.bin_channels, channels)).binned(static_cast<int>(factor));
        if (header.channels() == 1) {  // whose width may be nominal
            grid.rows.front().low_mhz -= 0.5;
            grid.rows.front().high_mhz += 0.5;
        }
        return grid;
    }

    /// Of so much of the model and so much of the residual.
    [[nodiscard]] Panel panel(float model, float residual) const {
        Panel out;
        const auto ms = [&](int bin) { return 1e3 * (grid_.time_of(bin) - zero_s_); };
        out.image = {.columns = end_ - first_,
                     .left = ms(first_),
                     .right = ms(end_),
                     .edges = {},
                     .low = -2.5F,
                     .high = brightest_ + 2.5F,
                     .levels = {}};
        std::vector<float> sums(out.image.columns), weights(sums), cells(sums);
        for (std::size_t r = grid_.rows.size(); r-- > 0;) {
            const Grid::Row& row = grid_.rows[r];
            if (row.high_mhz <= band_.low || row.low_mhz >= band_.high) continue;
            for (std::size_t i = 0, at = r * grid_.bins + first_; i < cells.size(); ++i, ++at) {
                const float value = model * rendering_.model[at] + residual * rendering_.residual[at];
                cells[i] = grid_.weights[at] > 0 ? value * std::sqrt(grid_.weights[at]) : NAN;
                sums[i] += grid_.weights[at] * value;
                weights[i] += grid_.weights[at];
            }
            out.image.add_row(row.low_mhz, row.high_mhz, cells, (row.high_mhz - row.low_mhz) / 2);
        }
        for (int i = 0; i < out.image.columns; ++i) {
            const double snr = sums[i] / std::sqrt(std::max(weights[i], 1.0F));
            out.profile.insert(out.profile.end(), {{ms(first_ + i), snr}, {ms(first_ + i + 1), snr}});
        }
        return out;
    }

    const Model& model_;
    double dm_;
    Interval times_;
    double zero_s_;
    Grid grid_;
    Rendering rendering_;
    int first_, end_;  ///< the bins that are shown
    plot::Axis band_;
    float brightest_ = 0;
};

std::string caption_of(const FittedBurst& burst) {
    std::string text = fmt::format("S/N {:.1f},  {} component{}", burst.snr, burst.components.size(),
                                   burst.components.size() == 1 ? "" : "s");
    const auto add = [&](std::string_view name, const Fitted& fitted, double factor, std::string_view unit) {
        if (std::isnormal(fitted.value))
            text +=
                fmt::format(",  {} {} {}", name, plot::with_error(factor * fitted.value, factor * fitted.error), unit);
    };
    add("DM", burst.dm_structure, 1, "pc cm⁻³");
    add("scattering", burst.scatter_s, 1e3, "ms");
    add("fluence", burst.fluence_jy_ms, 1, "Jy ms");
    if (burst.saturated_share >= 0.01) text += fmt::format(",  {:.0f} % saturated", 100 * burst.saturated_share);
    return text;
}

}  // namespace

void validate(const BurstPictureOptions& options) {
    if (options.format != "none") plot::check_format(options.format, options.dpi);
    if (!(options.seconds >= 0 && options.seconds <= 1e3))
        throw ConfigError(fmt::format("A picture cannot span {} s. Give up to 1000.", options.seconds));
    if (!(std::abs(options.dm.value_or(0)) <= 1e6))
        throw ConfigError(fmt::format("The pictures' DM is {}. Give one up to 1e6.", *options.dm));
    if (!(options.low_mhz >= 0 && (options.low_mhz < options.high_mhz || options.low_mhz + options.high_mhz == 0)))
        throw ConfigError(fmt::format("A picture cannot span {} to {} MHz. Give the lower first.", options.low_mhz,
                                      options.high_mhz));
    if (std::min(options.bin_samples, options.bin_channels) < 0 ||
        std::max(options.bin_samples, options.bin_channels) > 1 << 20)
        throw ConfigError(fmt::format("A cell cannot be {} samples by {} channels. Give 1 to 2^20.",
                                      options.bin_samples, options.bin_channels));
}

void draw_burst(const std::filesystem::path& path, const ClusterFit& fit, const ClusterFit::Burst& burst,
                const BurstPictureOptions& options) {
    plot::Figure figure(path, page_width, page_height, options.dpi);
    const std::string file = std::filesystem::path(fit.chosen().grid.header->file).filename().string();
    figure.text(
        {5, 12},
        fmt::format("{}, burst {}, at {:.5f} s", file, burst.fitted.id, burst.fitted.components.front().time_s.value),
        {.size = 9, .most_width = page_width - 10});
    figure.text({5, 24}, caption_of(burst.fitted), {.size = 7.5, .most_width = page_width - 10});
    BurstFigure(fit, burst, options).draw(figure);
    figure.save();
}

}  // namespace hd::bursts
