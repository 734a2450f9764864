#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hd::report {

/// Values on a grid of even columns, rounded to a colour scale. It has no levels if there is nothing to show.
struct Image {
    static constexpr int top_level = 255;

    int columns = 0;
    double left = 0, right = 0;        ///< the outer edges of the columns
    std::vector<float> edges;          ///< [rows + 1], rising
    float low = 0, high = 1;           ///< the values of level 1 and of top_level
    std::vector<std::uint8_t> levels;  ///< [row][column]; 0 where there are no data

    [[nodiscard]] int rows() const { return static_cast<int>(edges.size()) - 1; }

    /// Puts a row on top. The first has `bottom` for its lower edge, and the others stand on the row below, unless
    /// the gap is more than `least_gap` and is left blank. `values` has one for each column, or none for a blank.
    /// NaN is blank too.
    void add_row(double bottom, double top, std::span<const float> values, double least_gap = 1e30);
};

}  // namespace hd::report
