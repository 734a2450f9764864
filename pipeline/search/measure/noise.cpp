#include "pipeline/search/measure/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

/// The standard deviation of `values` without their outliers, as far as it differs from `expected` by more than chance
/// would make it; `doubt` is the number of standard errors at which that begins.
float trusted_sigma(std::span<const float> values, int width, float expected, float doubt) {
    // Neighbouring boxcars overlap, and so are worth less than their number.
    const float independent = static_cast<float>(values.size()) / (width > 1 ? static_cast<float>(width) / 1.4F : 1);
    if (independent < 8) return expected;
    std::vector<float> sizes;
    for (std::size_t i = 0; i < values.size(); i += 1 + values.size() / 256) sizes.push_back(std::abs(values[i]));
    float sigma = std::max(1.4826F * median(sizes), 0.3F);
    // A pulse's wings are left out with it.
    std::vector<float> kept;
    const std::size_t wing = 3 * static_cast<std::size_t>(width) / 2;
    for (std::size_t i = 0, resume = 0, run = 0; i < values.size(); ++i) {
        if (values[i] > 4 * sigma) {
            kept.resize(kept.size() - std::min(std::exchange(run, 0), wing));
            resume = i + wing + 1;
        } else if (i >= resume) {
            kept.push_back(values[i]);
            ++run;
        }
    }
    if (4 * kept.size() > values.size()) values = kept;
    for (int round = 0; round < 3; ++round) {
        const float limit = square(3.2F * sigma);
        float sum = 0;
        int count = 0;
        for (const float value : values) {
            sum += square(value) < limit ? square(value) : 0;
            count += square(value) < limit ? 1 : 0;
        }
        sigma = std::sqrt(sum / static_cast<float>(std::max(count, 1))) / 0.992F;  // clipping takes 0.8 %
    }
    const float error = 1.1F * expected / std::sqrt(2 * independent);
    return expected + (sigma - expected) * ramp_between(std::abs(sigma - expected) / error, doubt, doubt + 1.5F);
}

}  // namespace

float measure_noise(const Patch& series, float centre, int width, float white_snr) {
    std::vector<float> boxcars;
    std::size_t before = 0;  // how many lie before the pulse
    const float least_weight = 0.1F * static_cast<float>(width) * std::ranges::max(series.weights);
    for (int i = 0; i + width <= series.bins; ++i) {
        const float weight = std::reduce(&series.weights[i], &series.weights[i] + width);
        const float from_pulse = static_cast<float>(2 * i + width) / 2 - centre;
        if (weight <= least_weight || std::abs(from_pulse) < 2 * static_cast<float>(width)) continue;
        boxcars.push_back(std::reduce(&series.values[i], &series.values[i] + width) / std::sqrt(weight));
        if (from_pulse < 0) before = boxcars.size();
    }
    std::vector<float> changes;
    for (std::size_t i = width; i < boxcars.size(); ++i)
        changes.push_back((boxcars[i] - boxcars[i - width]) / std::numbers::sqrt2_v<float>);

    // A measurement takes off the level that it stands on, so the same is done here.
    const std::size_t block = 16 * static_cast<std::size_t>(std::max(width, 2));
    std::vector<float> copy;
    const std::size_t blocks = std::max<std::size_t>(boxcars.size() / block, boxcars.empty() ? 0 : 1);
    for (std::size_t i = 0; i < blocks; ++i) {
        const auto values = std::span(boxcars).subspan(i * block, i + 1 < blocks ? block : std::dynamic_extent);
        const float scale = std::sqrt(static_cast<float>(values.size()) / static_cast<float>(width)) / 1.25F;
        const auto above = static_cast<float>(std::ranges::count_if(values, [](float value) { return value > 0; }));
        const float imbalance = std::abs(2 * above / static_cast<float>(values.size()) - 1);
        if (blocks > 1 && 1.25F * imbalance * scale < 1.5F) continue;  // spares most medians
        copy.assign(values.begin(), values.end());
        const float level = median(copy);
        // In a series so short, the baseline was learnt with the pulse in it, and any offset is likely to be real.
        const float trusted = blocks > 1 ? level * trust_in_level(level * scale) : level;
        for (float& value : values) value -= trusted;
    }
    const float overall = trusted_sigma(boxcars, width, 1, 2);
    const std::size_t first = before - std::min(before, 2 * block);
    const auto near = std::span(boxcars).subspan(first, std::min(4 * block, boxcars.size() - first));
    // Sparse spikes raise their channels' variances and leave the noise between them below 1, which must not lift a
    // faint event over the threshold.
    const float all = std::max({1.0F, overall, trusted_sigma(near, width, overall, 3)});
    // A faint event must stand out from all that varies, however slowly. One far above it all is in no doubt, and its
    // noise is that from one width to the next, which the smeared-out sweeps of other pulses leave alone.
    const float certain = ramp_between(white_snr / all, 12, 20);
    return certain > 0 ? std::lerp(all, std::clamp(trusted_sigma(changes, width, 1, 2), 0.3F, all), certain) : all;
}

}  // namespace hd
