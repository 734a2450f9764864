#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "pipeline/search/plan/plan.hpp"

namespace hd {
namespace kernels {
struct NoiseModel;
}

/// A model of the noise in one level of the pyramid, which holds from a time until the next.
struct LearntNoise {
    int level = 0;
    double from_s = 0;
    std::shared_ptr<const kernels::NoiseModel> model;
};

/// The models with which the data were cleaned, for as long as the data may be measured.
class NoiseHistory {
public:
    /// `plan` must outlive it.
    explicit NoiseHistory(const Plan& plan) : plan_(plan), levels_(plan.levels.size()) {}

    /// Takes the next model of its level, and forgets those that ended more than `kept_s` before it.
    void add(LearntNoise learnt, double kept_s);

    /// The noise that cleaning leaves in a boxcar along a sweep through coarse channels [first, end), over white noise.
    /// It is below 1 where loud spectra were taken out.
    [[nodiscard]] float noise(int level, double time_s, double dm, double width_s, int first, int end) const;

private:
    [[nodiscard]] const kernels::NoiseModel& at(int level, double time_s) const;

    const Plan& plan_;
    std::vector<std::deque<LearntNoise>> levels_;
};

}  // namespace hd
