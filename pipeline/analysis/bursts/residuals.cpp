#include "pipeline/analysis/bursts/residuals.hpp"

#include <cmath>

#include "pipeline/base/statistics.hpp"

namespace hd::bursts {
namespace {

/// Boxes are made of blocks of this many rows.
constexpr std::size_t block_rows = 4;
/// A fainter box will not pay for a component.
constexpr double least_box_snr = 4;
/// The median of the square of a normal deviate.
constexpr double median_square = 0.455;

/// Weighted sums of the residual, from the first block and the first bin to any other.
class BoxSums {
public:
    BoxSums(const Model& model, const Grid& grid, const Rendering& rendering, Interval times)
        : first(static_cast<int>(std::max((times.first_s - grid.first_s) / grid.bin_s, 0.0))),
          bins(std::clamp(static_cast<int>(times.length_s() / grid.bin_s) + 1, 0, std::max(grid.bins - first, 0))),
          blocks(static_cast<int>((grid.rows.size() + block_rows - 1) / block_rows)),
          pivot_delay(delay_per_dm(model.components.front().pivot_mhz, grid.top_mhz())),
          sums_((blocks + 1UL) * (bins + 1)) {
        for (std::size_t r = 0; r < grid.rows.size(); ++r) {
            const auto shift =
                first + std::lround((model.dm - grid.dm) * (grid.rows[r].delay - pivot_delay) / grid.bin_s);
            const auto weights = grid.weights_of(r);
            Sum* const line = &sums_[(r / block_rows + 1) * (bins + 1) + 1];
            for (long i = std::max(-shift, 0L); i < std::min<long>(bins, grid.bins - shift); ++i) {
                line[i].value += weights[i + shift] * rendering.residual[r * grid.bins + i + shift];
                line[i].weight += weights[i + shift];
            }
        }
        for (std::size_t block = 1; std::cmp_less_equal(block, blocks); ++block) {
            Sum running;
            for (std::size_t i = block * (bins + 1); i < (block + 1) * (bins + 1); ++i) {
                running = {running.value + sums_[i].value, running.weight + sums_[i].weight};
                sums_[i] = {running.value + sums_[i - bins - 1].value, running.weight + sums_[i - bins - 1].weight};
            }
        }
    }

    /// Its square, with its sign.
    [[nodiscard]] double snr_squared(int block, int height, int bin, int width) const {
        const Sum* const top = &sums_[block * (bins + 1UL) + bin];
        const Sum* const bottom = top + height * (bins + 1UL);
        const double value = bottom[width].value - bottom->value - top[width].value + top->value;
        return value * std::abs(value) /
               std::max(bottom[width].weight - bottom->weight - top[width].weight + top->weight, 1.0);
    }

    int first, bins, blocks;
    double pivot_delay;  ///< where the model's DM and the grid's give the same times

private:
    struct Sum {
        double value = 0, weight = 0;
    };
    std::vector<Sum> sums_;  ///< [block + 1][bin + 1]
};

}  // namespace

Component component_like(double low_mhz, double high_mhz, double width_s, double snr, const Grid& grid) {
    const double band_mhz = high_mhz - low_mhz;
    const bool flat = band_mhz > 0.8 * (grid.high_mhz() - grid.low_mhz());
    const double samples = band_mhz / grid.header->channel_mhz * width_s / grid.header->tsamp;
    // The best box for a Gaussian is 2.8 deviations long, and holds 0.84 of its area.
    return {.pivot_mhz = (low_mhz + high_mhz) / 2,
            .band_mhz = band_mhz,
            .log_area = std::log(snr / std::sqrt(samples) * width_s * (flat ? 1.15 : 1.5)),
            .curvature = flat ? -0.5 : -square(2.8) / 2,
            .log_sigma = std::log(width_s / 3)};
}

std::optional<Component> brightest_left(const Model& model, const Grid& grid, const Rendering& rendering,
                                        Interval times, double noise) {
    const BoxSums sums(model, grid, rendering, times);
    double most = square(least_box_snr) * noise;
    std::array<int, 4> best{};
    for (int doubled = 1; doubled < 2 * sums.blocks; doubled *= 2) {
        const int height = std::min(doubled, sums.blocks);
        for (int block = 0; block + height <= sums.blocks; block += std::max(height / 3, 1)) {
            for (int width = 1; width <= sums.bins / 4; width *= 2) {
                for (int bin = 0; bin + width <= sums.bins; bin += std::max(width / 3, 1)) {
                    const double own = sums.snr_squared(block, height, bin, width);
                    if (own > most) best = {block, height, bin, width};
                    most = std::max(most, own);
                }
            }
        }
    }
    const auto [block, height, bin, width] = best;
    if (height == 0) return {};
    const std::size_t last_row = std::min((block + height) * block_rows, grid.rows.size()) - 1;
    Component found = component_like(grid.rows[last_row].low_mhz, grid.rows[block * block_rows].high_mhz,
                                     width * grid.bin_s, std::sqrt(most), grid);
    const double delay = delay_per_dm(found.pivot_mhz, grid.top_mhz());
    found.arrival_s = grid.time_of(sums.first + bin + width / 2.0) + grid.header->dm_left(grid.dm) * delay +
                      (model.dm - grid.dm) * (delay - sums.pivot_delay) -
                      std::min(model.tail_s(found, grid), width * grid.bin_s / 2);
    return found;
}

std::optional<double> sharper_dm(const Model& model, const Grid& grid, Interval times, double noise) {
    constexpr double most_lean_widths = 8, least_power = 20;
    const Component widest = std::ranges::max(model.components, {}, [&](const Component& c) { return c.log_area; });
    const double width_s = model.width_s(widest, grid), pivot_delay = delay_per_dm(widest.pivot_mhz, grid.top_mhz());
    std::vector<float> spectrum(grid.rows.size());
    double total = 0, variance = 0;
    for (std::size_t r = 0; r < spectrum.size(); ++r) {
        spectrum[r] = static_cast<float>(
            grid.rows[r].weight > 0 ? widest.area(grid.rows[r].freq_mhz) / widest.area(widest.pivot_mhz) : 0);
        total += spectrum[r];
        variance += spectrum[r] * square(grid.rows[r].delay - pivot_delay);
    }
    const double sweep = fwhm_sigmas * std::sqrt(variance / total);  // for each unit of DM, across its band
    if (!(sweep > 0)) return {};
    std::optional<double> best;
    double most = least_power;
    for (const double share : {0.5, 0.25, 0.125}) {
        // Bins of half the width that is sought. Each pair is compared with the pairs on either side.
        const Grid coarse = grid.binned(std::max(static_cast<int>(share * width_s / 2 / grid.bin_s), 1));
        const int first = static_cast<int>((times.first_s - grid.first_s) / coarse.bin_s),
                  bins = static_cast<int>(times.length_s() / coarse.bin_s);
        double unleaned = 0;  // the most power near the model's own DM
        for (int step = 0; step * coarse.bin_s < most_lean_widths * width_s * std::sqrt(share); ++step) {
            const double dm = model.dm - step * coarse.bin_s / sweep;
            std::vector<float> sums(bins), variances(bins);
            for (std::size_t r = 0; r < spectrum.size(); ++r) {
                if (spectrum[r] < 0.1F) continue;
                const long shift =
                    first + std::lround((dm - grid.dm) * (grid.rows[r].delay - pivot_delay) / coarse.bin_s);
                const auto values = coarse.values_of(r), weights = coarse.weights_of(r);
                for (long i = std::max(-shift, 0L); i < std::min<long>(bins, coarse.bins - shift); ++i) {
                    sums[i] += spectrum[r] * weights[i + shift] * values[i + shift];
                    variances[i] += square(spectrum[r]) * weights[i + shift];
                }
            }
            double power = 0;
            for (int i = 2; i + 3 < bins; ++i) {
                const float peak = sums[i] + sums[i + 1] - (sums[i - 2] + sums[i - 1] + sums[i + 2] + sums[i + 3]) / 2;
                if (peak > 0 && variances[i] > 0) power += std::max(square(peak) / (3 * noise * variances[i]) - 4, 0.0);
            }
            if (step <= 2) unleaned = std::max(unleaned, power);
            if (power - unleaned > most) best = dm;
            most = std::max(most, power - unleaned);
        }
        if (coarse.bin_s == grid.bin_s) break;
    }
    return best;
}

double noise_under_burst(const Grid& grid, const Rendering& rendering) {
    double sum = 0, shares = 0, squared_shares = 0;
    for (std::size_t i = grid.bins; i < grid.values.size(); ++i) {
        const std::size_t above = i - grid.bins;
        const double share = std::min(rendering.model[i], rendering.model[above]);
        if (share <= 0 || grid.weights[i] == 0 || grid.weights[above] == 0) continue;
        sum += share * square(rendering.residual[i] - rendering.residual[above]) /
               (1 / grid.weights[i] + 1 / grid.weights[above]);
        shares += share;
        squared_shares += share * share;
    }
    // Differences that share a row are correlated, which makes 3 of the 2 in the variance of a squared deviate.
    return sum > shares + 2 * std::sqrt(3 * squared_shares) ? sum / shares : 1;
}

double noise_of_sums(const Grid& grid, double low_mhz, double high_mhz, double width_s, Interval signal) {
    const Grid coarse = grid.binned(static_cast<int>(std::clamp<double>(width_s / grid.bin_s, 1, grid.bins)));
    std::vector<float> sums;
    for (int bin = 0; bin < coarse.bins; ++bin) {
        float sum = 0, weight = 0;
        for (std::size_t r = 0; r < grid.rows.size(); ++r) {
            if (grid.rows[r].high_mhz <= low_mhz || grid.rows[r].low_mhz >= high_mhz) continue;
            sum += coarse.weights_of(r)[bin] * coarse.values_of(r)[bin];
            weight += coarse.weights_of(r)[bin];
        }
        if (weight > 0 && !signal.holds(coarse.time_of(bin + 0.5))) sums.push_back(sum / std::sqrt(weight));
    }
    const float middle = median(sums);
    for (float& sum : sums) sum = square(sum - middle);
    const double variance = median(sums) / median_square;
    // The logarithm of this estimate scatters by 2.3 / sqrt(n).
    return variance > std::exp(2.5 * 2.3 / std::sqrt(static_cast<double>(sums.size()))) ? variance : 1;
}

std::optional<Interval> bright_times(const Grid& grid, const Rendering& rendering) {
    constexpr float least_power = 0.1F;  // in one bin of one channel, whose noise has 1
    std::optional<Interval> times;
    for (std::size_t r = 0; r < grid.rows.size(); ++r) {
        for (int bin = 0; bin < grid.bins; ++bin) {
            const std::size_t i = r * grid.bins + bin;
            if (square(rendering.model[i]) * grid.weights[i] < least_power * static_cast<float>(grid.rows[r].channels))
                continue;
            const Interval own{grid.time_of(bin), grid.time_of(bin + 1)};
            times = times.value_or(own).with(own);
        }
    }
    return times;
}

}  // namespace hd::bursts
