#include "pipeline/search/plan/loss.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "pipeline/input/simulate/noise.hpp"

namespace hd {
namespace {

constexpr int pulses_tried = 400;
constexpr int rows_tried = 64;

/// A pulse in some of the band's rows. Times are in seconds.
struct Probe {
    double dm;
    std::vector<int> rows;
    std::vector<double> sigmas;
};

/// The trials over the full band with a boxcar of `width`, in order of DM.
std::vector<int> full_trials(const Plan& plan, const LevelPlan& level, int width) {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(level.trials); ++i) {
        if (level.trials[i].parts == plan.band.parts.size() && level.trials[i].width == width) found.push_back(i);
    }
    return found;
}

/// The best S/N, for a pulse of unit area in each row, of the trial nearest in DM. `phase` is in samples.
double trial_snr(const Plan& plan, const LevelPlan& level, int width, const Probe& probe, double phase) {
    const std::vector<int> trials = full_trials(plan, level, width);
    if (trials.empty()) return 0;
    const int trial = std::ranges::min(trials, {}, [&](int i) { return std::abs(level.meanings[i].dm - probe.dm); });
    const std::vector<int> back = level.trace(trial);
    std::vector<double> arrivals;  // in samples of the trial
    arrivals.reserve(probe.rows.size());
    for (const int row : probe.rows)
        arrivals.push_back(probe.dm * plan.band.delay[row] / level.sample_s + back[row] + phase);
    const auto count = static_cast<double>(arrivals.size());
    const double start = std::round(std::reduce(arrivals.begin(), arrivals.end()) / count - width / 2.0);
    double sum = 0;
    for (std::size_t i = 0; i < arrivals.size(); ++i) {
        const double sigma = probe.sigmas[i] / level.sample_s;
        sum += normal_below((start + width - arrivals[i]) / sigma) - normal_below((start - arrivals[i]) / sigma);
    }
    return sum / std::sqrt(width * level.sample_s * count);
}

double loss(const Plan& plan, double dm, double fwhm, double phase) {
    Probe probe{dm, {}, {}};
    double ideal = 0;
    for (int row = 0; row < plan.band.rows(); row += 1 + plan.band.rows() / rows_tried) {
        probe.rows.push_back(row);
        probe.sigmas.push_back(
            std::hypot(fwhm / 2.355, (dm - plan.coherent_dm) * plan.band.smear[row] / std::sqrt(12)));
        ideal += std::numbers::inv_sqrtpi / (2 * std::hypot(probe.sigmas.back(), plan.tsamp / std::sqrt(12)));
    }
    const double width = 2.8 * probe.sigmas[probe.sigmas.size() / 2];
    double best = 0;
    for (const LevelPlan& level : plan.levels) {
        const bool far_too_fine = width > 12 * level.sample_s && &level != &plan.levels.back();
        const bool far_too_coarse = 2 * width < level.sample_s && best > 0;
        for (int bins = 1; !far_too_fine && !far_too_coarse && bins <= kernels::widest_boxcar; ++bins) {
            best = std::max(best, trial_snr(plan, level, bins, probe, phase));
        }
    }
    return std::max(1 - best / std::sqrt(ideal), 0.0);
}

}  // namespace

Forecast describe_plan(const Plan& plan) {
    Forecast result;
    result.trigger_snr = plan.trigger;
    for (const LevelPlan& level : plan.levels) {
        if (level.trials.empty()) continue;
        const std::vector<int> full = full_trials(plan, level, kernels::widest_boxcar);
        result.levels.push_back({level.sample_s, level.trials.front().width * level.sample_s,
                                 kernels::widest_boxcar * level.sample_s,
                                 full.empty() ? 0 : level.meanings[full.back()].dm + plan.removed_dm, std::ssize(full),
                                 std::ssize(level.trials)});
        std::size_t terms = level.terms.size();
        for (const LevelPlan::Stage& stage : level.stages) terms += stage.terms.size();
        result.sums_per_sample += static_cast<double>(terms) * plan.tsamp / level.sample_s / plan.band.rows();
    }
    // Steps of irrational length spread the pulses evenly over DM, width and phase.
    const double octaves = std::max(std::log2(plan.width_max / 1.2 / plan.tsamp), 0.0);
    for (int i = 0; i < pulses_tried; ++i) {
        const auto turn = [&](double step) { return std::fmod(0.5 + i * step, 1.0); };
        const double share = i % 2 == 0 ? turn(0.8191725) : std::pow(1e-3, turn(0.8191725));
        const double one = loss(plan, std::lerp(plan.dm_min, plan.dm_max, share),
                                plan.tsamp * std::exp2(octaves * turn(0.6710436)), turn(0.5497005));
        result.mean_loss += one / pulses_tried;
        result.worst_loss = std::max(result.worst_loss, one);
    }
    return result;
}

}  // namespace hd
