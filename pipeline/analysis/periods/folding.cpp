#include "pipeline/analysis/periods/folding.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hd::periods {
namespace {

/// Beside the pulses so far, a new phase anywhere counts for this many: an interpulse, or a stray.
constexpr double new_phase_weight = 0.3;

}  // namespace

Folding::Folding(std::span<const Pulse> pulses, double period_s, double coherent_s) {
    std::size_t first = 0;
    const auto close = [&] {
        if (times_s.size() - first < 2) return times_s.resize(first);
        const double zero_s = times_s[first];
        for (double& time_s : std::span(times_s).subspan(first)) time_s -= zero_s;
        longest_s = std::max(longest_s, times_s.back());
        stretches.push_back({first, times_s.size()});
        first = times_s.size();
    };
    int clock = 0;
    for (const Pulse& pulse : pulses) {
        if (pulse.free_s < period_s / 2) continue;
        if (times_s.size() > first && (pulse.clock != clock || pulse.time_s - times_s[first] > coherent_s)) close();
        if (times_s.size() > first) log_allowance += std::log1p(std::min(std::pow(period_s / pulse.free_s, 2), 1.0));
        clock = pulse.clock;
        times_s.push_back(pulse.time_s);
    }
    close();
}

// A pulse is shared between the two nearest bins, and the density is read between them likewise, so it integrates to 1.
double Folding::log_ratio(double freq_hz, int bins) const {
    counts_.resize(std::max<std::size_t>(counts_.size(), bins));
    double log_sum = 0, product = 1;
    for (const auto& [first, end] : stretches) {
        touched_.clear();
        for (std::size_t i = first; i < end; ++i) {
            const double turns = times_s[i] * freq_hz, place = (turns - std::floor(turns)) * bins;
            const int below = std::min(static_cast<int>(place), bins - 1), above = below + 1 == bins ? 0 : below + 1;
            const auto share = static_cast<float>(place - below);
            const double near = (1 - share) * counts_[below] + share * counts_[above];
            product *= (new_phase_weight + bins * near) / (new_phase_weight + static_cast<double>(i - first));
            if (product > 1e200 || product < 1e-200) log_sum += std::log(std::exchange(product, 1));
            counts_[below] += 1 - share;
            counts_[above] += share;
            touched_.insert(touched_.end(), {below, above});
        }
        for (const int bin : touched_) counts_[bin] = 0;
    }
    return log_sum + std::log(product);
}

std::optional<Folding::Timing> Folding::timing(double freq_hz, int bins) const {
    double times = 0, products = 0, phases = 0, freedom = -1;  // sums of squares about the means of the peaks
    for (const auto& [first, end] : stretches) {
        std::vector<std::pair<double, double>> pulses;  // phase and time
        for (std::size_t i = first; i < end; ++i)
            pulses.emplace_back(times_s[i] * freq_hz - std::floor(times_s[i] * freq_hz), times_s[i]);
        std::ranges::sort(pulses);
        const auto is_gap = [&](const auto& one, const auto& next) { return next.first - one.first > 2.0 / bins; };
        // Those before the first gap follow on from the last.
        const auto gap = std::ranges::adjacent_find(pulses, is_gap);
        if (gap != pulses.end()) {
            std::for_each(pulses.begin(), gap + 1, [](auto& pulse) { pulse.first += 1; });
            std::ranges::rotate(pulses, gap + 1);
        }
        for (auto begin = pulses.begin(); begin != pulses.end();) {
            const auto last = std::adjacent_find(begin, pulses.end(), is_gap);
            const std::span peak(begin, last == pulses.end() ? last : last + 1);
            if (peak.back().first - peak.front().first > 0.5) return {};
            const auto count = static_cast<double>(peak.size());
            double mean_phase = 0, mean_s = 0;
            for (const auto& [phase, time_s] : peak)
                std::tie(mean_phase, mean_s) = std::pair(mean_phase + phase / count, mean_s + time_s / count);
            for (const auto& [phase, time_s] : peak) {
                times += std::pow(time_s - mean_s, 2);
                products += (time_s - mean_s) * (phase - mean_phase);
                phases += std::pow(phase - mean_phase, 2);
            }
            freedom += count - 1;
            begin += std::ssize(peak);
        }
    }
    if (freedom < 2) return {};
    // With these degrees of freedom, one error holds the truth two times in three even for few pulses.
    const double variance = std::max(phases - products * products / times, 0.0) / (freedom - 0.9);
    return Timing{freq_hz - products / times, std::sqrt(variance / times)};
}

}  // namespace hd::periods
