#include "pipeline/analysis/completeness/picture.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

#include "pipeline/analysis/completeness/estimates.hpp"
#include "pipeline/analysis/completeness/fluence.hpp"
#include "pipeline/results/plot/axes.hpp"

namespace hd::inject {
namespace {

using plot::Axes;
using plot::Point;

constexpr plot::Colour main_colour = report::categories[0];
constexpr plot::Colour accent = report::categories[1];
constexpr plot::Pen guide{.colour = 0x888888, .width = 0.6, .dashed = true};
constexpr double row_height = 165, column_width = 255;
constexpr std::size_t most_dots = 5000;

plot::Axis axis_of(const Property& property, Range range) {
    const std::string label(property.label);
    if (range.low == range.high) return plot::around(range.low, range.high, label);
    return {.low = range.low, .high = range.high, .label = label, .log = property.is_logarithmic(range)};
}

plot::Box box_at(int row, int column) {
    return {column * column_width + 46, row * row_height + 20, column_width - 58, row_height - 52};
}

void draw_level(Axes& axes, const plot::Axis& x, double y) {
    axes.line(std::array{Point{x.low, y}, Point{x.high, y}}, guide);
}

void draw_estimate(Axes& axes, double x, const Estimate& y) {
    if (std::isnan(y.value)) return;
    axes.line(std::array{Point{x, y.low}, Point{x, y.high}}, {.colour = main_colour});
    axes.points(std::array{Point{x, y.value}}, 1.8, main_colour);
}

void mark_90(Axes& axes, const plot::Axis& x, const Estimate& at, std::string_view value, std::string_view limits) {
    draw_level(axes, x, 0.9);
    if (std::isnan(at.value + at.high)) return;
    axes.shade({at.low, -1}, {at.high, 2}, accent, 0.15);
    axes.line(std::array{Point{at.value, -1}, Point{at.value, 2}}, {.colour = accent});
    axes.note({0.97, 0.16}, "90 % at " + fmt::format(fmt::runtime(value), at.value), {.across = 1, .colour = accent});
    axes.note({0.97, 0.06}, fmt::format(fmt::runtime(limits), at.low, at.high), {.across = 1, .colour = accent});
}

void draw_row(plot::Figure& figure, int row, const Property& property, const Completeness& completeness,
              double threshold) {
    const bool by_snr = property.value == &Pulse::snr;
    const plot::Axis x = axis_of(property, property.range_in(completeness.population));
    const std::vector<Bin> bins = bins_of(property, completeness, threshold);

    Axes share(figure, box_at(row, 0), x, {.low = -0.04, .high = 1.04, .label = "Share found"});
    if (by_snr) mark_90(share, x, completeness.snr_90, "S/N {:.1f}", "({:.1f} to {:.1f})");
    for (const Bin& bin : bins) draw_estimate(share, bin.centre, bin.all.share_found());
    share.finish(by_snr ? fmt::format("{} pulses; 95 % intervals", completeness.injections.size()) : "At any S/N");

    Axes recovered(figure, box_at(row, 1), x, {.low = 0, .high = 1.6, .label = "S/N measured / injected"});
    std::vector<Point> dots;
    const std::size_t step = completeness.injections.size() / most_dots + 1;
    for (std::size_t i = 0; i < completeness.injections.size(); i += step) {
        const Injection& one = completeness.injections[i];
        if (one.fate == Injection::Fate::found && (by_snr || is_bright(one, threshold)))
            dots.push_back({one.pulse.*property.value, one.candidate.snr / one.pulse.snr});
    }
    recovered.points(dots, 0.7, guide.colour, 0.5);
    draw_level(recovered, x, 1);
    for (const Bin& bin : bins) draw_estimate(recovered, bin.centre, bin.measured.recovered());
    recovered.finish(by_snr ? "Those found" : fmt::format("Those found, from S/N {:g} up", 2 * threshold));
}

void draw_fluences(plot::Figure& figure, int row, std::span<const FluenceShare> curve, const Estimate& fluence_90) {
    const plot::Axis x{.low = curve.front().fluence_jy_ms,
                       .high = curve.back().fluence_jy_ms,
                       .label = "Fluence (Jy ms)",
                       .log = true};
    Axes share(figure, box_at(row, 0), x, {.low = -0.04, .high = 1.04, .label = "Share found"});
    mark_90(share, x, fluence_90, "{:.3g} Jy ms", "({:.3g} to {:.3g})");
    for (const FluenceShare& point : curve) draw_estimate(share, point.fluence_jy_ms, point.share);
    share.finish("Of all the shapes tried");
}

}  // namespace

void draw_picture(const Completeness& completeness, std::span<const FluenceShare> curve, double threshold,
                  const std::filesystem::path& path) {
    std::vector<Property> shown;
    std::ranges::copy_if(properties, std::back_inserter(shown),
                         [&](const Property& property) { return property.varies_in(completeness.population); });
    if (shown.empty()) shown.push_back(properties.front());
    plot::Figure figure(path, 2 * column_width,
                        static_cast<double>(shown.size() + (curve.empty() ? 0 : 1)) * row_height);
    for (int row = 0; row < std::ssize(shown); ++row) draw_row(figure, row, shown[row], completeness, threshold);
    if (!curve.empty()) draw_fluences(figure, static_cast<int>(shown.size()), curve, completeness.fluence_90);
    figure.save();
}

}  // namespace hd::inject
