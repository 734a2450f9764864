#include "pipeline/search/clean/noise_history.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/clean.hpp"

namespace hd {

void NoiseHistory::add(LearntNoise learnt, double kept_s) {
    std::deque<LearntNoise>& models = levels_[learnt.level];
    while (models.size() > 1 && models[1].from_s < learnt.from_s - kept_s) models.pop_front();
    models.push_back(std::move(learnt));
}

const kernels::NoiseModel& NoiseHistory::at(int level, double time_s) const {
    const std::deque<LearntNoise>& models = levels_[level];
    return *(std::ranges::upper_bound(models.begin() + 1, models.end(), time_s, {}, &LearntNoise::from_s) - 1)->model;
}

float NoiseHistory::noise(int level, double time_s, double dm, double width_s, int first, int end) const {
    const kernels::NoiseModel& model = at(level, time_s);
    // A spectrum takes from a sweep what it has in common with the channels that are lit together.
    double taken = 0;
    for (int from = first, to = first; model.spectra > 0 && from < end; from = to) {
        double lit_s = 0;
        do {
            lit_s += std::abs(dm) * plan_.band.coarse[to++].extent;
        } while (to < end && lit_s + std::abs(dm) * plan_.band.coarse[to].extent < width_s);
        for (const auto& [probe, shape] : std::span(model.loud).first(model.spectra)) {
            taken += std::reduce(probe.begin() + from, probe.begin() + to) *
                     std::reduce(shape.begin() + from, shape.begin() + to) * width_s / std::max(lit_s, width_s);
        }
    }
    // A sweep that loses more than half is too like the interference for the rest to be trusted.
    return std::sqrt(static_cast<float>(std::clamp(1 - taken / (end - first), 0.5, 1.0)));
}

}  // namespace hd
