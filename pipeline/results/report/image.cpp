#include "pipeline/results/report/image.hpp"

#include "kernels/cpu/series.hpp"

namespace hd::report {

void Image::add_row(double bottom, double top, std::span<const float> values, double least_gap) {
    if (edges.empty()) edges.push_back(static_cast<float>(bottom));
    if (bottom - edges.back() > least_gap) {
        edges.push_back(static_cast<float>(bottom));
        levels.resize(levels.size() + columns);
    }
    edges.push_back(static_cast<float>(top));
    levels.resize(levels.size() + columns);
    static_assert(top_level == 255);
    kernels::cpu::round_to_bytes(values, {low, (top_level - 1) / (high - low), 1, 0},
                                 levels.data() + levels.size() - columns);
}

}  // namespace hd::report
