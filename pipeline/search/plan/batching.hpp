#pragma once

#include <span>
#include <vector>

#include "kernels/tree.hpp"

namespace hd {

/// The tables of kernels::Batches, on the host.
struct BatchPlan {
    /// A sum to make. Its terms are read from `before` samples earlier to `after` later than it is made.
    struct Sum {
        int index;
        kernels::SumRow row;
        int before = 0, after = 0;
    };

    BatchPlan() = default;
    /// Sums that share rows must follow each other in `wanted`.
    BatchPlan(std::span<const Sum> wanted, std::span<const kernels::Term> terms);

    static BatchPlan of_stage(std::span<const kernels::SumRow> rows, std::span<const kernels::Term> terms, bool last);

    std::vector<kernels::Batches::Batch> batches;
    std::vector<kernels::Batches::Window> windows;
    std::vector<kernels::Batches::Sum> sums;
};

}  // namespace hd
