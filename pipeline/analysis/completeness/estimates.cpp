#include "pipeline/analysis/completeness/estimates.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <map>
#include <ranges>

namespace hd::inject {
namespace {

constexpr double unknown = NAN;
constexpr double sigmas_95 = 1.96;
/// Twice the log-likelihood ratio for one value of a monotone function stays under this 95 % of the time (Banerjee and
/// Wellner 2001). It stands where a smooth model would have chi-squared's 3.84.
constexpr double ratio_95 = 2.27;

struct Trials {
    double count = 0, successes = 0;
    double log_likelihood = 0;  ///< of these and all before them
};

/// For each k, the greatest log-likelihood of the first k groups under a chance of success that never falls and stays
/// at or under `cap`. Neighbours that would make it fall are pooled.
std::vector<double> best_under(double cap, std::span<const Trials> groups) {
    std::vector<double> best{0};
    std::vector<Trials> pools;
    for (Trials pool : groups) {
        for (; !pools.empty() && pools.back().successes * pool.count >= pool.successes * pools.back().count;
             pools.pop_back()) {
            pool.count += pools.back().count;
            pool.successes += pools.back().successes;
        }
        const double chance = std::min(pool.successes / pool.count, cap);
        pool.log_likelihood = (pools.empty() ? 0 : pools.back().log_likelihood) +
                              (chance > 0 ? pool.successes * std::log(chance) : 0) +
                              (pool.count - pool.successes) * std::log1p(-chance);
        pools.push_back(pool);
        best.push_back(pool.log_likelihood);
    }
    return best;
}

}  // namespace

void Tally::add(const Injection& injection) {
    injected += injection.fate != Injection::Fate::confused;
    if (injection.fate != Injection::Fate::found) return;
    const double ratio = injection.candidate.snr / injection.pulse.snr;
    ++found;
    ratios += ratio;
    squared_ratios += ratio * ratio;
}

Estimate Tally::share_found() const {
    if (injected == 0) return {unknown, unknown, unknown};
    const auto n = static_cast<double>(injected), k = static_cast<double>(found);
    constexpr double z2 = sigmas_95 * sigmas_95;
    const double centre = (k + z2 / 2) / (n + z2);
    const double reach = sigmas_95 * std::sqrt(k * (n - k) / n + z2 / 4) / (n + z2);
    return {k / n, found == 0 ? 0 : centre - reach, found == injected ? 1 : centre + reach};
}

Estimate Tally::recovered() const {
    const auto n = static_cast<double>(found);
    if (found < 2) return {found == 1 ? ratios : unknown, unknown, unknown};
    const double mean = ratios / n;
    const double error = std::sqrt(std::max(squared_ratios / n - mean * mean, 0.0) / (n - 1));
    const double reach = boost::math::quantile(boost::math::students_t(n - 1), 0.975) * error;
    return {mean, mean - reach, mean + reach};
}

std::vector<Bin> bins_of(const Property& property, const Completeness& completeness, double threshold) {
    // Completeness changes fastest with S/N, which gets twice as many bins.
    const bool by_snr = property.value == &Pulse::snr;
    const double count =
        std::round((by_snr ? 2 : 1) * std::clamp(std::sqrt(completeness.injections.size()) / 4, 2.0, 20.0));
    const Range range = property.range_in(completeness.population);
    std::vector<Bin> bins(static_cast<std::size_t>(count));
    for (int i = 0; i < std::ssize(bins); ++i) {
        bins[i].range = {property.at(range, i / count), property.at(range, (i + 1) / count)};
        bins[i].centre = property.at(range, (i + 0.5) / count);
    }
    for (const Injection& injection : completeness.injections) {
        Bin& bin = *std::ranges::upper_bound(bins.begin(), bins.end() - 1, injection.pulse.*property.value, {},
                                             [](const Bin& one) { return one.range.high; });
        bin.all.add(injection);
        if (by_snr || is_bright(injection, threshold)) bin.measured.add(injection);
    }
    return bins;
}

// Suppose that the crossing lies in some gap between the S/Ns tried. Then the chance of finding a pulse is at most
// `share` below it, and the chance of missing one is at most 1 - `share` above it. The likeliest gap is the estimate,
// and those that are nearly as likely make the interval.
Estimate snr_at(double share, std::span<const Injection> injections) {
    std::map<double, Trials> by_snr;
    for (const Injection& injection : injections) {
        if (injection.fate == Injection::Fate::confused) continue;
        Trials& trials = by_snr[injection.pulse.snr];
        ++trials.count;
        trials.successes += injection.fate == Injection::Fate::found;
    }
    std::vector<double> snr;
    std::vector<Trials> finds, misses;
    for (const auto& [value, trials] : by_snr) {
        snr.push_back(value);
        finds.push_back(trials);
        misses.push_back({.count = trials.count, .successes = trials.count - trials.successes});
    }
    std::ranges::reverse(misses);
    std::vector<double> likelihood = best_under(share, finds);  // [gap]: gap k lies just under snr[k]
    std::ranges::transform(likelihood, std::views::reverse(best_under(1 - share, misses)), likelihood.begin(),
                           std::plus{});

    const auto best = std::ranges::max_element(likelihood);
    const auto plausible = [&](double value) { return 2 * (*best - value) <= ratio_95; };
    const auto gap = best - likelihood.begin();
    const auto lowest = std::ranges::find_if(likelihood, plausible) - likelihood.begin();
    const auto highest = likelihood.rend() - std::ranges::find_if(std::views::reverse(likelihood), plausible) - 1;
    // Near an end of the range a few chance outcomes would set a limit, so enough pulses must lie beyond it.
    const auto enough = std::lround(3 / std::min(share, 1 - share));
    const double low = lowest >= enough ? snr[lowest - 1] : unknown;
    const double high = std::ssize(snr) - highest >= enough ? snr[highest] : unknown;
    return {std::isnan(low + high) ? unknown : std::sqrt(snr[gap - 1] * snr[gap]), low, high};
}

}  // namespace hd::inject
