#include "pipeline/plan/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace hd {
namespace {

constexpr int pulses_tried = 400;
constexpr int rows_tried = 64;

double normal_integral(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// A pulse in some of the band's rows. Times are in seconds.
struct Probe {
    double dm;
    std::vector<int> rows;
    std::vector<double> sigmas;
};

/// The number of trials over the full band, which come first.
int full_trials(const LevelPlan& level, const Plan& plan) {
    const auto is_full = [&](const kernels::Trial& trial) { return trial.parts == plan.band.parts.size(); };
    return static_cast<int>(std::ranges::count_if(level.trials, is_full));
}

/// The best S/N, for a pulse of unit area in each row, of the level's trial nearest in DM. `phase` is in samples.
double level_snr(const Plan& plan, const LevelPlan& level, const Probe& probe, double phase) {
    const auto meanings = std::span(level.meanings).first(full_trials(level, plan));
    if (meanings.empty()) return 0;
    const auto nearest =
        std::ranges::min_element(meanings, {}, [&](const auto& m) { return std::abs(m.dm - probe.dm); });
    const auto trial = static_cast<int>(nearest - meanings.begin());
    const std::vector<int> back = level.trace(trial);
    std::vector<double> arrivals;  // in samples of the trial
    arrivals.reserve(probe.rows.size());
    for (const int row : probe.rows)
        arrivals.push_back(probe.dm * plan.band.delay[row] / level.sample_s + back[row] + phase);
    const double mean = std::reduce(arrivals.begin(), arrivals.end()) / static_cast<double>(arrivals.size());
    double best = 0;
    for (int width = level.trials[trial].narrowest; width <= kernels::widest_boxcar; ++width) {
        const double start = std::round(mean - width / 2.0);
        double sum = 0;
        for (std::size_t i = 0; i < arrivals.size(); ++i) {
            const double sigma = probe.sigmas[i] / level.sample_s;
            sum +=
                normal_integral((start + width - arrivals[i]) / sigma) - normal_integral((start - arrivals[i]) / sigma);
        }
        best = std::max(best, sum / std::sqrt(width * level.sample_s * static_cast<double>(arrivals.size())));
    }
    return best;
}

double loss(const Plan& plan, double dm, double fwhm, double phase) {
    Probe probe{dm, {}, {}};
    double ideal = 0;
    for (int row = 0; row < plan.band.rows(); row += 1 + plan.band.rows() / rows_tried) {
        probe.rows.push_back(row);
        probe.sigmas.push_back(std::hypot(fwhm / 2.355, dm * plan.band.smear[row] / std::sqrt(12)));
        ideal += std::numbers::inv_sqrtpi / (2 * std::hypot(probe.sigmas.back(), plan.tsamp / std::sqrt(12)));
    }
    const double width = 2.8 * probe.sigmas[probe.sigmas.size() / 2];
    double best = 0;
    for (const LevelPlan& level : plan.levels) {
        const bool far_too_fine = width > 12 * level.sample_s && &level != &plan.levels.back();
        const bool far_too_coarse = 2 * width < level.sample_s && best > 0;
        if (!far_too_fine && !far_too_coarse) best = std::max(best, level_snr(plan, level, probe, phase));
    }
    return std::max(1 - best / std::sqrt(ideal), 0.0);
}

}  // namespace

Forecast describe_plan(const Plan& plan) {
    Forecast result;
    result.trigger_snr = plan.trigger;
    for (const LevelPlan& level : plan.levels) {
        if (level.trials.empty()) continue;
        const int full = full_trials(level, plan);
        result.levels.push_back({level.sample_s, level.trials.front().narrowest * level.sample_s,
                                 kernels::widest_boxcar * level.sample_s, full > 0 ? level.meanings[full - 1].dm : 0,
                                 full, std::ssize(level.trials)});
        std::size_t terms = level.terms.size();
        for (const LevelPlan::Stage& stage : level.stages) terms += stage.terms.size();
        result.sums_per_sample += static_cast<double>(terms) * plan.tsamp / level.sample_s / plan.band.rows();
    }
    // Steps of irrational length spread the pulses evenly over DM, width and phase.
    const Settings& settings = plan.settings;
    const double octaves = std::max(std::log2(settings.width_max / 1.2 / plan.tsamp), 0.0);
    for (int i = 0; i < pulses_tried; ++i) {
        const auto turn = [&](double step) { return std::fmod(0.5 + i * step, 1.0); };
        const double share = i % 2 == 0 ? turn(0.8191725) : std::pow(1e-3, turn(0.8191725));
        const double one = loss(plan, std::lerp(settings.dm_min, settings.dm_max, share),
                                plan.tsamp * std::exp2(octaves * turn(0.6710436)), turn(0.5497005));
        result.mean_loss += one / pulses_tried;
        result.worst_loss = std::max(result.worst_loss, one);
    }
    return result;
}

}  // namespace hd
