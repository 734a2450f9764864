// Rayleigh's power finds a few peaks in each octave. Over each, the likelihood ratio is integrated for ever narrower
// profiles, and for the best also over ever longer stretches. The integral over a peak is less than that over all
// periods, so the chance that it gives is an upper limit.

#include "pipeline/analysis/periods/period_search.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>

#include "pipeline/analysis/periods/rayleigh.hpp"

namespace hd::periods {
namespace {

constexpr int least_bins = 4, most_bins = 8192;
/// Narrower bins are used only where shorter periods are asked for.
constexpr double usual_bin_s = 5e-4;
/// The prior is even in the logarithm of the period and over the twelve numbers of bins. Where the pulses do not fit in
/// one stretch, it is shared between the two first lengths and ten longer ones.
constexpr double bins_prior = 1.0 / 12, first_stretch_prior = 0.4, longer_stretch_prior = 0.02;
/// Within this time neither spin-down nor the Earth's motion spoils a period. Phases are first connected only so far.
constexpr double session_s = 6 * 3600;
/// Pulses times frequencies: of Rayleigh's power in an octave, and of the likelihood over one peak.
constexpr double most_rayleigh_terms = 3e8, most_likelihood_terms = 2e7;
constexpr std::size_t most_peaks = 32, connected_peaks = 6;
/// Frequencies whose log likelihood is this far under the best are dropped.
constexpr double negligible = 8;
/// A longer period fits at least as well as its harmonic, so it must be this much likelier.
constexpr double longer_log_odds = 3;
/// Luck seldom gives any multiple of a period more than this.
constexpr double lucky_log_odds = 6;
constexpr int most_harmonics = 12;

/// Frequencies that are still in question, each the middle of a cell.
struct Cells {
    std::vector<double> freqs_hz;
    double step_hz = 0;

    void divide(int parts) {
        step_hz /= parts;
        for (const double freq_hz : std::exchange(freqs_hz, {})) {
            for (int i = 0; i < parts; ++i) freqs_hz.push_back(freq_hz + (i - (parts - 1) / 2.0) * step_hz);
        }
    }
};

struct Peak {
    double log_evidence = -HUGE_VAL;
    double freq_hz = 0, error_hz = 0;
    int bins = least_bins;
    double coherent_s = 0;
    Cells cells{};
};

double log_sum(double a, double b) { return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b))); }

/// Integrates over `cells`, which it narrows and divides until they resolve the peak.
Peak integrate(const Folding& folding, Cells& cells, int bins) {
    constexpr std::size_t least_cells = 8, most_divisions = 8;
    Peak peak{.bins = bins};
    for (std::size_t division = 0;; ++division) {
        std::vector<double> logs(cells.freqs_hz.size());
        std::ranges::transform(cells.freqs_hz, logs.begin(),
                               [&](double freq_hz) { return folding.log_ratio(freq_hz, bins); });
        const auto best = std::ranges::max_element(logs);
        peak.freq_hz = cells.freqs_hz[best - logs.begin()];
        double sum = 0, squares = 0;
        std::vector<double> kept;
        for (std::size_t i = 0; i < logs.size(); ++i) {
            if (logs[i] < *best - negligible) continue;
            sum += std::exp(logs[i] - *best);
            squares += std::exp(logs[i] - *best) * std::pow(cells.freqs_hz[i] - peak.freq_hz, 2);
            kept.push_back(cells.freqs_hz[i]);
        }
        cells.freqs_hz = std::move(kept);
        peak.log_evidence = *best + std::log(sum * cells.step_hz / peak.freq_hz) - folding.log_allowance;
        peak.error_hz = std::sqrt(squares / sum + cells.step_hz * cells.step_hz / 12);
        // What is far from convincing needs no exact figure.
        if (cells.freqs_hz.size() >= least_cells || division == most_divisions || *best < negligible) break;
        cells.divide(3);
    }
    peak.cells = cells;
    return peak;
}

/// The best peak, with an error that takes in any rivals beside it: sessions at one time of day leave the number of
/// turns in a day in doubt.
Peak likeliest(std::span<const Peak> peaks) {
    constexpr double most_apart = 0.01;
    const Peak& best = *std::ranges::max_element(peaks, {}, &Peak::log_evidence);
    double sum = 0, squares = 0, error_hz = 0;
    for (const Peak& rival : peaks) {
        const double apart_hz = rival.freq_hz - best.freq_hz, log_odds = rival.log_evidence - best.log_evidence;
        if (std::abs(apart_hz) > most_apart * best.freq_hz || log_odds < -negligible) continue;
        sum += std::exp(log_odds);
        squares += std::exp(log_odds) * apart_hz * apart_hz;
        // One that spans many counts of turns may be behind only by its prior.
        if (log_odds > std::log(longer_stretch_prior)) error_hz = std::max(error_hz, rival.error_hz);
    }
    return {best.log_evidence, best.freq_hz, std::hypot(error_hz, std::sqrt(squares / sum)), best.bins,
            best.coherent_s};
}

class PeriodSearch {
public:
    PeriodSearch(std::span<const Pulse> pulses, const Limits& limits) : pulses_(pulses), limits_(limits) {
        const auto [first, last] = std::ranges::minmax(pulses, {}, &Pulse::time_s);
        span_s_ = last.time_s - first.time_s;
        // Times on a grid have its period. Bins of this width no longer show it, nor one of a grid too fine to be
        // found.
        least_bin_s_ = std::max(limits.resolution_s, std::min(limits.min_period_s / least_bins, usual_bin_s));
        limits_.min_period_s = std::max(limits.min_period_s, least_bins * least_bin_s_);
    }

    Found run(const std::function<void()>& step) const {
        const double range = std::log(limits_.max_period_s / limits_.min_period_s);
        if (!(range > 0)) return {};
        const auto octaves = static_cast<std::size_t>(std::ceil(range / std::log(2.0)));
        std::vector<std::vector<Peak>> found(octaves);
        const auto edge_hz = [&](std::size_t i) {
            return std::exp(range * static_cast<double>(i) / static_cast<double>(octaves)) / limits_.max_period_s;
        };
        tbb::parallel_for(std::size_t{0}, octaves, [&](std::size_t i) {
            found[i] = search_octave(edge_hz(i), edge_hz(i + 1));
            step();
        });
        std::vector<Peak> peaks;
        for (std::vector<Peak>& own : found) std::ranges::move(own, std::back_inserter(peaks));
        if (peaks.empty()) return {};
        std::ranges::stable_sort(peaks, std::greater(), &Peak::log_evidence);
        // The best within sessions stays, since the others may all be one peak with different counts of turns.
        const auto within = std::ranges::find_if(peaks, [](const Peak& peak) { return peak.coherent_s <= session_s; });
        if (within != peaks.end()) std::rotate(peaks.begin(), within, within + 1);
        peaks.resize(std::min(peaks.size(), connected_peaks));
        tbb::parallel_for(std::size_t{0}, peaks.size(), [&](std::size_t i) { connect(peaks[i]); });
        const Peak best = likeliest(peaks);
        const double chance = std::clamp(range * std::exp(-best.log_evidence), 1e-300, 1.0);
        const Peak peak = timed(fundamental(best));
        return {1 / peak.freq_hz, peak.error_hz / (peak.freq_hz * peak.freq_hz), chance};
    }

private:
    /// In single sessions, and then, for sources with few pulses in each, over as long as can be afforded.
    [[nodiscard]] std::vector<Peak> search_octave(double low_hz, double high_hz) const {
        const auto count = static_cast<double>(pulses_.size());
        const double affordable_s = std::max(most_rayleigh_terms / (count * oversampling * low_hz), 64 / low_hz);
        const std::size_t wanted = std::clamp<std::size_t>(most_peaks * 64 / pulses_.size(), 2, most_peaks);
        std::vector lengths_s = {std::min(affordable_s, session_s)};
        if (std::min(affordable_s, span_s_) > session_s) lengths_s.push_back(affordable_s);
        std::vector<Peak> peaks;
        for (const double coherent_s : lengths_s) {
            for (const double freq_hz : rayleigh_peaks(Folding(pulses_, 1 / std::sqrt(low_hz * high_hz), coherent_s),
                                                       low_hz, high_hz, wanted)) {
                if (freq_hz * limits_.max_period_s < 1 || freq_hz * limits_.min_period_s > 1) continue;
                const Folding folding(pulses_, 1 / freq_hz, coherent_s);
                if (folding.stretches.empty()) continue;
                const Cells cells{{freq_hz}, std::min(0.75 / folding.longest_s, freq_hz / 4)};
                Peak peak = best_profile(folding, cells, least_bins, span_s_ > coherent_s ? first_stretch_prior : 1);
                peak.coherent_s = coherent_s;
                if (peak.freq_hz > 0) peaks.push_back(std::move(peak));
            }
        }
        return peaks;
    }

    /// Narrows the profile for as long as that helps. The evidence is that of all the profiles together.
    [[nodiscard]] Peak best_profile(const Folding& folding, Cells cells, int first_bins, double prior) const {
        Peak best;
        double total = -HUGE_VAL;
        const double finest = std::clamp<double>(1 / (cells.freqs_hz.front() * least_bin_s_), least_bins, most_bins);
        for (int bins = first_bins; bins <= finest; bins *= 2) {
            const double parts = std::ceil(cells.step_hz * folding.longest_s * bins * 1.5);
            if (parts * static_cast<double>(cells.freqs_hz.size() * folding.times_s.size()) > most_likelihood_terms)
                break;
            cells.divide(static_cast<int>(parts));
            Peak peak = integrate(folding, cells, bins);
            total = log_sum(total, peak.log_evidence);
            if (peak.log_evidence <
                best.log_evidence - (bins <= 8 * least_bins && best.log_evidence > 0 ? HUGE_VAL : 1))
                break;
            if (peak.log_evidence > best.log_evidence) best = std::move(peak);
        }
        best.log_evidence = total + std::log(prior * bins_prior);
        return best;
    }

    /// Keeps the phase over longer and longer stretches, where that is likelier.
    void connect(Peak& best) const {
        Peak latest = best;
        double longest_s = Folding(pulses_, 1 / best.freq_hz, best.coherent_s).longest_s;
        double coherent_s = best.coherent_s;
        while (coherent_s < span_s_) {
            coherent_s *= 4;
            const Folding folding(pulses_, 1 / latest.freq_hz, coherent_s);
            if (folding.longest_s <= std::exchange(longest_s, folding.longest_s)) continue;
            latest = best_profile(folding, latest.cells, std::max(latest.bins / 2, least_bins), longer_stretch_prior);
            latest.coherent_s = coherent_s;
            if (latest.log_evidence < best.log_evidence - negligible) return;
            if (latest.log_evidence > best.log_evidence) best = latest;
        }
    }

    /// The log odds of a period of `factor` times 1 / `freq_hz` against that one: for the same pulses, in the same
    /// bins. Some factor will put a few pulses in two or three phases by luck, so small odds count as 0, unless they
    /// are most of what so few pulses can give.
    [[nodiscard]] double longer_odds(double freq_hz, int bins, int factor, double coherent_s) const {
        const Folding folding(pulses_, 1 / freq_hz, coherent_s);
        const double odds = folding.log_ratio(freq_hz / factor, bins * factor) - folding.log_ratio(freq_hz, bins);
        const double most = static_cast<double>(folding.times_s.size() - folding.stretches.size()) * std::log(factor);
        return odds < std::min(most / 2, lucky_log_odds) ? 0 : odds;
    }

    /// A profile of two peaks has its power in a harmonic, and rounding the bins may favour a multiple of the period.
    [[nodiscard]] Peak fundamental(const Peak& peak) const {
        double freq_hz = peak.freq_hz;
        int bins = peak.bins;
        for (int factor = 2; factor <= most_harmonics; ++factor) {
            while (bins / factor >= least_bins && freq_hz * factor * limits_.min_period_s <= 1 &&
                   longer_odds(freq_hz * factor, bins / factor, factor, peak.coherent_s) <= 0) {
                freq_hz *= factor;
                bins /= factor;
            }
        }
        int best = 1;
        double most = longer_log_odds;
        for (int factor = 2; factor <= most_harmonics && factor / freq_hz <= limits_.max_period_s; ++factor) {
            const double odds = longer_odds(freq_hz, bins, factor, peak.coherent_s);
            if (odds > most + (best > 1 ? longer_log_odds : 0)) std::tie(best, most) = std::pair(factor, odds);
        }
        freq_hz /= best;
        return {peak.log_evidence, freq_hz, peak.error_hz * freq_hz / peak.freq_hz, bins * best, peak.coherent_s};
    }

    /// Bins make the likelihood ragged, so least squares is better within one peak. Where the number of turns between
    /// sessions is in doubt, there are several, and the error stays as wide as they lie apart.
    [[nodiscard]] Peak timed(Peak peak) const {
        constexpr double ambiguous_errors = 4;
        const Folding folding(pulses_, 1 / peak.freq_hz, peak.coherent_s);
        const auto first = folding.timing(peak.freq_hz, peak.bins);
        const auto timing = first ? folding.timing(first->freq_hz, peak.bins) : first;
        if (!timing) return peak;
        peak.freq_hz = timing->freq_hz;
        if (peak.error_hz < ambiguous_errors * timing->error_hz) peak.error_hz = timing->error_hz;
        return peak;
    }

    std::span<const Pulse> pulses_;
    Limits limits_;
    double span_s_, least_bin_s_;
};

}  // namespace

Found search_period(std::span<const Pulse> pulses, const Limits& limits, const std::function<void()>& step) {
    return pulses.size() < 3 ? Found{} : PeriodSearch(pulses, limits).run(step);
}

}  // namespace hd::periods
