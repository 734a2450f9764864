#pragma once

#include <span>
#include <string>
#include <string_view>

#include "pipeline/results/plot/figure.hpp"
#include "pipeline/results/report/image.hpp"

namespace hd::plot {

struct Axis {
    double low = 0, high = 1;  ///< positive if `log`
    std::string label{};       ///< with its unit
    bool log = false;
    bool numbered = true;  ///< its ticks have numbers
    bool ticked = true;
};

/// A linear axis that holds `low` and `high` with a little to spare, even if they are equal.
Axis around(double low, double high, std::string label = {});

/// A panel of a figure. Points are in the data's units; radii and pens are in points. Labels take about 40 points to
/// the left of its box and 28 below, and a title 14 above.
class Axes {
public:
    /// `figure` must outlive it.
    Axes(Figure& figure, const Box& box, Axis x, Axis y);

    /// A point that is not finite breaks the line.
    void line(std::span<const Point> points, const Pen& pen = {});
    void points(std::span<const Point> points, double radius, Colour colour, double opacity = 1,
                Mark mark = Mark::disc);
    /// Shades the rectangle between two corners.
    void shade(Point one, Point other, Colour colour, double opacity);
    /// Both axes must be linear. `stops` are the colours of evenly spaced values.
    void image(const report::Image& image, std::span<const Colour> stops);
    /// Text at shares of the panel's width and height, from its bottom left.
    void note(Point share, std::string_view text, const Lettering& lettering = {});

    /// Draws the frame, the ticks and the labels, over what is there.
    void finish(std::string_view title = {});

    /// Where a point is on the figure.
    [[nodiscard]] Point place(Point point) const;

private:
    Figure& figure_;
    Box box_;
    Axis x_, y_;
};

/// The colour at `share`, from 0 to 1, of the way along evenly spaced `stops`.
Colour blend(std::span<const Colour> stops, double share);

/// An upright key to a colour scale, with its numbers and label to the right.
void colour_bar(Figure& figure, const Box& box, const Axis& scale, std::span<const Colour> stops);

}  // namespace hd::plot
