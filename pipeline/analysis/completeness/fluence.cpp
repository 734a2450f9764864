#include "pipeline/analysis/completeness/fluence.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/input/simulate/noise.hpp"
#include "pipeline/input/simulate/pulse_model.hpp"

namespace hd::inject {
namespace {

constexpr std::size_t least_in_group = 250, most_groups = 8, most_shapes = 256;
constexpr std::size_t resamplings = 200;
constexpr int curve_points = 41;

/// Pools neighbours until the share found never falls. Each of `pulses`, which rise in S/N, has a weight.
std::vector<std::pair<double, double>> rising_steps(std::span<const Injection* const> pulses,
                                                    std::span<const double> weights) {
    struct Pool {
        double snr, found, all;
    };
    std::vector<Pool> pools;
    for (std::size_t i = 0; i < pulses.size(); ++i) {
        Pool pool{pulses[i]->pulse.snr, pulses[i]->fate == Injection::Fate::found ? weights[i] : 0, weights[i]};
        for (; !pools.empty() && pools.back().found * pool.all >= pool.found * pools.back().all; pools.pop_back())
            pool = {pools.back().snr, pools.back().found + pool.found, pools.back().all + pool.all};
        pools.push_back(pool);
    }
    std::vector<std::pair<double, double>> steps;
    steps.reserve(pools.size());
    for (const Pool& pool : pools) steps.emplace_back(pool.snr, pool.found / pool.all);
    return steps;
}

double fluence_per_snr(const Injection* injection) { return injection->fluence_jy_ms / injection->pulse.snr; }

}  // namespace

double fluence_jy_ms(const Pulse& pulse, const Header& header, const Radiometer& radiometer) {
    const PulseModel model(header, pulse);
    double sum = 0;
    model.visit(model.first(), model.end(), [&](int /*channel*/, std::int64_t /*from*/, std::span<const float> values) {
        for (const float value : values) sum += value;
    });
    return 1e3 * radiometer.noise_jy(header) * header.tsamp * sum / header.channels();
}

// The intervals are those of a Bayesian bootstrap, which gives each pulse an exponential weight.
FluenceCompleteness::FluenceCompleteness(const Completeness& completeness) : samples_(resamplings + 1) {
    std::vector<const Injection*> pulses;
    for (const Injection& injection : completeness.injections) {
        if (injection.fate == Injection::Fate::confused) continue;
        pulses.push_back(&injection);
        range_ = {std::min(range_.low, injection.fluence_jy_ms), std::max(range_.high, injection.fluence_jy_ms)};
    }
    std::ranges::stable_sort(pulses, {}, fluence_per_snr);
    const std::size_t groups = std::clamp<std::size_t>(pulses.size() / least_in_group, 1, most_groups);
    std::int64_t draws = 0;
    for (std::size_t g = 0; g < groups; ++g) {
        const std::size_t first = g * pulses.size() / groups;
        const auto own = std::span(pulses).subspan(first, (g + 1) * pulses.size() / groups - first);
        std::ranges::stable_sort(own, {}, [](const Injection* injection) { return injection->pulse.snr; });
        std::vector<double> weights(own.size(), 1);
        for (Sample& sample : samples_) {
            Group& group = sample.emplace_back(rising_steps(own, weights));
            for (std::size_t i = 0; i < own.size(); i += own.size() / most_shapes + 1)
                group.shapes.emplace_back(fluence_per_snr(own[i]), weights[i]);
            for (double& weight : weights)
                weight = 1e-9 - std::log1p(-uniform_noise(completeness.population.seed, draws++));
        }
    }
}

double FluenceCompleteness::share_in(const Sample& sample, double fluence) {
    double found = 0, all = 0;
    for (const Group& group : sample) {
        for (const auto& [per_snr, weight] : group.shapes) {
            const auto above =
                std::ranges::upper_bound(group.steps, fluence / per_snr, {}, &std::pair<double, double>::first);
            found += above == group.steps.begin() ? 0 : weight * std::prev(above)->second;
            all += weight;
        }
    }
    return found / all;
}

Estimate FluenceCompleteness::over_samples(const std::function<double(const Sample&)>& value_of) const {
    std::vector<double> values(samples_.size());
    std::ranges::transform(samples_, values.begin(), value_of);
    const double value = values.front();
    std::ranges::sort(values);
    const auto known = [](double number) { return std::isfinite(number) ? number : NAN; };
    return {known(value), known(values[resamplings / 40]), known(values[resamplings - resamplings / 40])};
}

Estimate FluenceCompleteness::share_at(double fluence) const {
    return over_samples([&](const Sample& sample) { return share_in(sample, fluence); });
}

Estimate FluenceCompleteness::fluence_at(double share, const Estimate& snr) const {
    const auto [value, least, most] = over_samples([&](const Sample& sample) {
        auto [low, high] = range_;
        if (!(share_in(sample, high) >= share)) return HUGE_VAL;
        while (high > 1.001 * low)
            (share_in(sample, std::sqrt(low * high)) < share ? low : high) = std::sqrt(low * high);
        return high;
    });
    return {value, std::min(least, value * snr.low / snr.value), std::max(most, value * snr.high / snr.value)};
}

std::vector<FluenceShare> fluence_curve(const Completeness& completeness) {
    if (std::isnan(completeness.fluence_50.value)) return {};
    const FluenceCompleteness shares(completeness);
    const auto [low, high] = shares.range();
    std::vector<FluenceShare> curve;
    for (int i = 0; i < curve_points; ++i) {
        const double fluence = low * std::pow(high / low, i / (curve_points - 1.0));
        curve.push_back({fluence, shares.share_at(fluence)});
    }
    return curve;
}

}  // namespace hd::inject
