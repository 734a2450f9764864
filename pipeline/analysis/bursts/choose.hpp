#pragma once

#include "pipeline/analysis/bursts/solve.hpp"

namespace hd::bursts {

inline constexpr std::size_t most_components = 24;

struct ChosenModel {
    Grid grid;  ///< on which it was solved last: so fine that a finer one would tell no more
    Solution solution;
    double noise = 1;
};

/// From `start`, adds and removes components, scattering and slopes for as long as the data support a change.
/// Components lie within `times`, and none is added to `most`. The noise is at least `least_noise`.
ChosenModel choose_model(Model start, const Grid& grid, Interval times, double least_noise,
                         std::size_t most = most_components);

/// Whether a component is one that could be reported: bright enough, within `times` and, beside others, in more
/// than one row.
bool is_sound(const Solution& solution, std::size_t component, const Grid& grid, Interval times);

}  // namespace hd::bursts
