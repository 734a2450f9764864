#pragma once

#include <span>
#include <vector>

#include "pipeline/search/journal.hpp"
#include "pipeline/search/measure/measurer.hpp"
#include "pipeline/search/progress.hpp"

namespace hd {

/// Measures groups in the channels' pyramid during one pass over the data.
class Gauge {
public:
    Gauge(const Plan& plan, Measurer& measurer, kernels::Backend& backend, const Pyramid& channels)
        : plan_(plan),
          measurer_(measurer),
          backend_(backend),
          channels_(channels),
          coverage_(plan.band.group_count()) {}

    [[nodiscard]] const Measurer& measurer() const { return measurer_; }
    /// Takes note of the next block, which must be in the pyramid.
    void add(const Progress& progress);
    /// One measurement for each group, in their order.
    std::vector<Measurement> measure(std::span<const Group> groups);
    /// Takes the promise that no sweep still to be measured ends before this.
    void forget(double before_s);

private:
    const Plan& plan_;
    Measurer& measurer_;
    kernels::Backend& backend_;
    const Pyramid& channels_;
    Coverage coverage_;
    std::int64_t end_ = 0;
};

}  // namespace hd
