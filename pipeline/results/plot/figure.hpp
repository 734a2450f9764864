#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/results/report/palette.hpp"

namespace hd::plot {

using report::Colour;

/// Whether hodr was built with cairo. Without it, making a Figure throws ConfigError.
bool can_draw();

struct Point {
    double x = 0, y = 0;
};

struct Box {
    double left = 0, top = 0, width = 0, height = 0;

    [[nodiscard]] constexpr double right() const { return left + width; }
    [[nodiscard]] constexpr double bottom() const { return top + height; }
};

struct Pen {
    Colour colour = report::ink;
    double width = 0.8;
    bool dashed = false;
};

enum class Mark : std::uint8_t { disc, cross };

struct Lettering {
    double size = 8;
    double across = 0;  ///< which part of the text is at its place: 0 the start, 0.5 the middle, 1 the end
    double up = 0;      ///< likewise: 0 the baseline, 0.5 half the height of a digit, 1 its top
    Colour colour = report::ink;
    bool upright = true;      ///< or else it reads from the bottom up
    double most_width = 1e9;  ///< longer text loses its start
};

/// A white page to draw on, with no display. Lengths are in points, from the top left. One thread at a time may use it.
class Figure {
public:
    /// The extension of `path` chooses PNG, PDF or SVG; any other is a ConfigError. `dpi` is that of a PNG.
    Figure(std::filesystem::path path, double width, double height, double dpi = 150);
    Figure(const Figure&) = delete;
    Figure& operator=(const Figure&) = delete;
    ~Figure();

    /// Until the next call, nothing is drawn outside `box`, if there is one.
    void clip(const std::optional<Box>& box);
    /// A point that is not finite breaks the line.
    void line(std::span<const Point> points, const Pen& pen = {});
    void fill(const Box& box, Colour colour, double opacity = 1);
    void mark(Point at, Mark mark, double radius, Colour colour, double opacity = 1);
    /// `text` is UTF-8, and other bytes become U+FFFD.
    void text(Point at, std::string_view text, const Lettering& lettering = {});
    /// Fills `box` with sharp cells. `cells` is [row][column], from the top.
    void cells(const Box& box, std::span<const Colour> cells, int columns);

    /// Writes the file. Throws OutputError.
    void save();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace hd::plot
