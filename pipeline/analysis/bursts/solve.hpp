#pragma once

#include "pipeline/analysis/bursts/model.hpp"

namespace hd::bursts {

struct Solution {
    Model model;
    Evaluation at;  ///< of that model

    [[nodiscard]] double snr(std::size_t component) const;
    /// The cosine between two components: 0 if they share no cell, 1 if they have one shape.
    [[nodiscard]] double overlap(std::size_t one, std::size_t other) const;
};

/// The least-squares solution nearest to `start`, to within `tolerance` in chi-squared, with the modulation that suits
/// it.
/// It gives up once a cost under `goal` is plainly out of reach.
Solution solve(Model start, const Grid& grid, double noise, double tolerance, double goal = HUGE_VAL);

/// A square root of the covariance: row i is a step in the parameters, and the rows are independent errors of one
/// sigma.
std::vector<double> error_steps(const Solution& solution);

}  // namespace hd::bursts
