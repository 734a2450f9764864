#include "pipeline/results/report/image.hpp"

#include <algorithm>
#include <cmath>

namespace hd::report {

void Image::add_row(double bottom, double top, std::span<const float> values, double least_gap) {
    if (edges.empty()) edges.push_back(static_cast<float>(bottom));
    if (bottom - edges.back() > least_gap) {
        edges.push_back(static_cast<float>(bottom));
        levels.resize(levels.size() + columns);
    }
    edges.push_back(static_cast<float>(top));
    levels.resize(levels.size() + columns);
    const float scale = (top_level - 1) / (high - low);
    std::ranges::transform(values, levels.end() - columns, [scale, zero = low](float value) {
        const float level = (value - zero) * scale + 1.5F;
        return static_cast<std::uint8_t>(std::isnan(value) ? 0 : level > 1 ? std::min<float>(level, top_level) : 1);
    });
}

}  // namespace hd::report
