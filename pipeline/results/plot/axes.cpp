#include "pipeline/results/plot/axes.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace hd::plot {
namespace {

constexpr Pen frame_pen{.width = 0.6};
constexpr double tick_length = 3;
constexpr double number_size = 7.5;
/// About the width of a digit, in points.
constexpr double digit_width = 0.62 * number_size;
/// The least room for each number along an axis, in points.
constexpr double room_across = 42, room_up = 19;
/// An image's rows may differ in height, so it is drawn in this many even lines.
constexpr int image_lines = 384;

struct Tick {
    double share = 0;  ///< of the way along its axis
    std::string text;  ///< empty for a minor tick
};

double share_of(const Axis& axis, double value) {
    if (axis.log) return std::log(value / axis.low) / std::log(axis.high / axis.low);
    return (value - axis.low) / (axis.high - axis.low);
}

std::string with_minus(const std::string& number) { return number.starts_with('-') ? "−" + number.substr(1) : number; }

void add_tick(std::vector<Tick>& ticks, const Axis& axis, double value, const std::string& text) {
    const double share = share_of(axis, value);
    if (share > -1e-6 && share < 1 + 1e-6) ticks.push_back({share, with_minus(text)});
}

/// At multiples of 1, 2 or 5 times a power of ten.
std::vector<Tick> even_ticks(const Axis& axis, double most) {
    const double rough = (axis.high - axis.low) / std::max(most, 4.0);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    const int decimals = std::max(static_cast<int>(-std::floor(std::log10(step) + 1e-9)), 0);
    std::vector<Tick> ticks;
    for (int i = 0; i < most + 6; ++i) {
        const double value = (std::floor(axis.low / step) + i) * step;
        const bool is_long = decimals > 5 || step >= 1e6;
        add_tick(ticks, axis, value, is_long ? fmt::format("{:.6g}", value) : fmt::format("{:.{}f}", value, decimals));
    }
    return ticks;
}

std::vector<Tick> log_ticks(const Axis& axis, double most) {
    const double decades = std::log10(axis.high / axis.low);
    if (decades < 0.8) return even_ticks(axis, most);
    const int every = static_cast<int>(std::ceil(decades / std::max(most, 2.0)));
    const bool finely = 3 * decades <= most || decades < 1.5;
    std::vector<Tick> ticks;
    for (int decade = static_cast<int>(std::floor(std::log10(axis.low))); decade <= std::log10(axis.high); ++decade) {
        for (int digit = 1; digit < 10; ++digit) {
            const double value = digit * std::pow(10, decade);
            const bool numbered = digit == 1 ? decade % every == 0 : finely && (digit == 2 || digit == 5);
            add_tick(ticks, axis, value, numbered ? fmt::format("{:g}", value) : "");
        }
    }
    return ticks;
}

std::vector<Tick> ticks_of(const Axis& axis, double most) {
    const double extent = axis.log ? std::log(axis.high / axis.low) : axis.high - axis.low;
    if (!axis.ticked || !std::isnormal(extent) || extent < 0) return {};
    return axis.log ? log_ticks(axis, most) : even_ticks(axis, most);
}

void draw_frame(Figure& figure, const Box& box) {
    const std::array<Point, 6> corners = {{{box.left, box.top},
                                           {box.right(), box.top},
                                           {box.right(), box.bottom()},
                                           {box.left, box.bottom()},
                                           {box.left, box.top},
                                           {box.right(), box.top}}};
    figure.line(corners, frame_pen);
}

/// Draws an upright axis along the left of `box` if `outward` is -1, or along its right if it is 1.
void draw_upright(Figure& figure, const Box& box, const Axis& axis, double outward) {
    const double edge = outward < 0 ? box.left : box.right();
    double reach = 4;
    for (const Tick& tick : ticks_of(axis, box.height / room_up)) {
        const double y = box.bottom() - tick.share * box.height;
        const double length = tick.text.empty() ? tick_length / 2 : tick_length;
        figure.line(std::array<Point, 2>{{{edge, y}, {edge + outward * length, y}}}, frame_pen);
        if (!axis.numbered) continue;
        figure.text({edge + outward * 5, y}, tick.text, {.size = number_size, .across = (1 - outward) / 2, .up = 0.5});
        const auto letters = std::ranges::count_if(tick.text, [](char byte) { return (byte & 0xc0) != 0x80; });
        reach = std::max(reach, 10 + digit_width * static_cast<double>(letters));
    }
    if (outward < 0 && axis.numbered && axis.ticked) reach = std::max(reach, 32.0);  // lines up stacked panels' labels
    figure.text({edge + outward * reach, box.top + box.height / 2}, axis.label,
                {.across = 0.5, .up = (1 + outward) / 2, .upright = false});
}

}  // namespace

Axis around(double low, double high, std::string label) {
    const double spare = high > low ? 0.05 * (high - low) : std::max(0.05 * std::abs(low), 0.5);
    return {low - spare, high + spare, std::move(label)};
}

Axes::Axes(Figure& figure, const Box& box, Axis x, Axis y)
    : figure_(figure), box_(box), x_(std::move(x)), y_(std::move(y)) {}

Point Axes::place(Point point) const {
    return {box_.left + share_of(x_, point.x) * box_.width, box_.bottom() - share_of(y_, point.y) * box_.height};
}

void Axes::line(std::span<const Point> points, const Pen& pen) {
    std::vector<Point> placed(points.size());
    std::ranges::transform(points, placed.begin(), [&](Point point) { return place(point); });
    figure_.clip(box_);
    figure_.line(placed, pen);
    figure_.clip({});
}

void Axes::points(std::span<const Point> points, double radius, Colour colour, double opacity, Mark mark) {
    for (const Point& point : points) {
        const auto within = [](double share) { return std::abs(share - 0.5) < 0.5 + 1e-6; };
        if (within(share_of(x_, point.x)) && within(share_of(y_, point.y)))
            figure_.mark(place(point), mark, radius, colour, opacity);
    }
}

void Axes::shade(Point one, Point other, Colour colour, double opacity) {
    const Point from = place(one);
    const Point to = place(other);
    figure_.clip(box_);
    figure_.fill({from.x, from.y, to.x - from.x, to.y - from.y}, colour, opacity);
    figure_.clip({});
}

void Axes::image(const report::Image& image, std::span<const Colour> stops) {
    if (image.levels.empty()) return;
    constexpr int top_level = report::Image::top_level;
    std::array<Colour, top_level + 1> colours = {report::blank};
    for (int level = 1; level <= top_level; ++level) colours[level] = blend(stops, (level - 1.0) / (top_level - 1));
    const double top = image.edges.back();
    const double bottom = image.edges.front();
    std::vector<Colour> cells(static_cast<std::size_t>(image_lines) * image.columns);
    std::ptrdiff_t row = image.rows() - 1;
    for (std::ptrdiff_t line = 0; line < image_lines; ++line) {
        const double y = top - (static_cast<double>(line) + 0.5) * (top - bottom) / image_lines;
        while (row > 0 && y < image.edges[row]) --row;
        std::ranges::transform(std::span(image.levels).subspan(row * image.columns, image.columns),
                               cells.begin() + line * image.columns, [&](int level) { return colours[level]; });
    }
    const Point from = place({image.left, top});
    const Point to = place({image.right, bottom});
    figure_.clip(box_);
    figure_.cells({from.x, from.y, to.x - from.x, to.y - from.y}, cells, image.columns);
    figure_.clip({});
}

void Axes::note(Point share, std::string_view text, const Lettering& lettering) {
    figure_.text({box_.left + share.x * box_.width, box_.bottom() - share.y * box_.height}, text, lettering);
}

void Axes::finish(std::string_view title) {
    draw_frame(figure_, box_);
    draw_upright(figure_, box_, y_, -1);
    const double edge = box_.bottom();
    for (const Tick& tick : ticks_of(x_, box_.width / room_across)) {
        const double x = box_.left + tick.share * box_.width;
        const double length = tick.text.empty() ? tick_length / 2 : tick_length;
        figure_.line(std::array<Point, 2>{{{x, edge}, {x, edge + length}}}, frame_pen);
        if (x_.numbered) figure_.text({x, edge + 5.5}, tick.text, {.size = number_size, .across = 0.5, .up = 1});
    }
    const double middle = box_.left + box_.width / 2;
    figure_.text({middle, edge + (x_.numbered && x_.ticked ? 17 : 5)}, x_.label, {.across = 0.5, .up = 1});
    figure_.text({box_.left, box_.top - 5}, title, {.size = 8.5, .most_width = box_.width});
}

Colour blend(std::span<const Colour> stops, double share) {
    const double place = (share > 0 ? std::min(share, 1.0) : 0) * static_cast<double>(stops.size() - 1);
    const std::size_t below = std::min(static_cast<std::size_t>(place), stops.size() - 2);
    Colour colour = 0;
    for (const unsigned shift : {0U, 8U, 16U}) {
        const double part = std::lerp((stops[below] >> shift) & 0xffU, (stops[below + 1] >> shift) & 0xffU,
                                      place - static_cast<double>(below));
        colour |= static_cast<Colour>(std::lround(part)) << shift;
    }
    return colour;
}

void colour_bar(Figure& figure, const Box& box, const Axis& scale, std::span<const Colour> stops) {
    std::array<Colour, 128> cells{};
    for (std::size_t i = 0; i < cells.size(); ++i)
        cells[i] = blend(stops, 1 - (static_cast<double>(i) + 0.5) / cells.size());
    figure.cells(box, cells, 1);
    draw_frame(figure, box);
    draw_upright(figure, box, scale, 1);
}

}  // namespace hd::plot
