#include "pipeline/search/measure/noise.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <utility>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

/// The standard deviation of boxcars without other pulses, as far as it is really more than `white`.
float trusted_sigma(std::span<const float> values, int width, float white) {
    // Neighbouring boxcars overlap, and so are worth less than their number.
    const float independent = static_cast<float>(values.size()) / std::max(static_cast<float>(width) / 1.5F, 1.0F);
    if (independent < 2) return white;
    std::vector<float> sizes(values.size());
    std::ranges::transform(values, sizes.begin(), [](float value) { return std::abs(value); });
    const float loud = loud_sigmas * 1.4826F * median(sizes);

    // A pulse's wings are left out with it.
    float squares = 0;
    int count = 0;
    const auto add = [&](std::ptrdiff_t first, std::ptrdiff_t end) {
        if (first >= end) return;
        squares += std::transform_reduce(sizes.begin() + first, sizes.begin() + end, sizes.begin() + first, 0.0F);
        count += static_cast<int>(end - first);
    };
    std::ptrdiff_t quiet_from = 0;
    for (std::ptrdiff_t i = 0; i < std::ssize(sizes); ++i) {
        if (sizes[i] > loud) add(std::exchange(quiet_from, i + width + 1), i - width);
    }
    add(quiet_from, std::ssize(sizes));
    const float sigma = count > width ? std::sqrt(squares / static_cast<float>(count)) : loud / loud_sigmas;
    return std::max(white, std::lerp(white, sigma, trust_in((sigma / white - 1) * std::sqrt(2 * independent))));
}

/// The noise of a picture's cells, if it is really below 1. Bright pulses and impulses leave it so, since they raise
/// the variances of the channels.
float white_noise(const Picture& picture, Bins pulse) {
    constexpr float clipped_variance = 0.9733F;  // of noise within real_sigmas
    float variance = 1;
    for (int round = 0; round < 3; ++round) {
        const auto [squares, count] =
            sum_quiet(picture.cells(0, picture.rows), pulse.first, pulse.end, square(real_sigmas) * variance);
        variance = squares / std::max(count, 1.0F) / clipped_variance;
        if ((1 - variance) * std::sqrt(count / 2) < loud_sigmas) return 1;
    }
    return std::max(std::sqrt(variance), 1 / loud_sigmas);
}

/// The S/N of a series' boxcars away from the pulse, and its changes from one width to the next.
struct Boxcars {
    std::vector<float> values, changes;
};

Boxcars boxcars_of(const Picture& series, int first_row, int end_row, Bins in_series, int width) {
    const BoxSums sums(series, first_row, end_row, width);
    const float least = sums.fullest * static_cast<float>(width) / 8;
    std::vector<float> boxcars(sums.count);
    for (int i = 0; i < sums.count; ++i) boxcars[i] = sums.values[i] / std::sqrt(std::max(sums.weights[i], least));
    std::size_t kept = 0;
    for (int i = 0; i < sums.count; ++i) {
        const bool apart = i + width <= in_series.first || i >= in_series.end;
        if (apart && sums.weights[i] > least) boxcars[kept++] = boxcars[i];
    }
    boxcars.resize(kept);
    std::vector<float> changes(kept - std::min<std::size_t>(width, kept));
    for (std::size_t i = 0; i < changes.size(); ++i)
        changes[i] = (boxcars[i + width] - boxcars[i]) / std::numbers::sqrt2_v<float>;

    // A measurement takes off the level that its picture stands on, so the same is done here.
    const std::size_t blocks = std::max<std::size_t>(boxcars.size() / picture_bins, 1);
    for (std::size_t i = 0; i < blocks; ++i) {
        const auto values =
            std::span(boxcars).subspan(i * picture_bins, i + 1 < blocks ? picture_bins : std::dynamic_extent);
        const float level = median(values);
        const float precision =
            static_cast<float>(values.size()) / static_cast<float>(width) / (std::numbers::pi_v<float> / 2);
        const float trusted = level * trust_in(level * std::sqrt(precision));
        for (float& value : values) value -= trusted;
    }

    return {std::move(boxcars), std::move(changes)};
}

}  // namespace

float measure_noise(const Picture& picture, Bins pulse, const Pictures& series, Bins in_series, int width,
                    float white_snr) {
    const auto [boxcars, changes] = boxcars_of(series.clean, 0, series.clean.rows, in_series, width);
    const float white = white_noise(picture, pulse);
    const float all = trusted_sigma(boxcars, width, white);
    const float certain = ramp_between(white_snr / all, certain_snr, 2 * certain_snr);
    if (certain == 0 || all == white) return all;
    // Other pulses are plainer to see, and so to leave out, where cleaning has not weighed them down.
    const Boxcars plain = boxcars_of(series.plain, 0, series.plain.rows, in_series, width);
    const float least = std::min(trusted_sigma(changes, width, white), trusted_sigma(plain.changes, width, white));
    return std::lerp(all, std::min(least, all), certain);
}

float usual_noise(const Picture& series, Bins in_series, int width) {
    const float whole = trusted_sigma(boxcars_of(series, 0, series.rows, in_series, width).values, width, 1);
    return std::max(whole, usual_row_noise(series, in_series, width));
}

float usual_row_noise(const Picture& series, Bins in_series, int width) {
    std::vector<float> sigmas(series.rows);
    for (int row = 0; row < series.rows; ++row) {
        sigmas[row] = trusted_sigma(boxcars_of(series, row, row + 1, in_series, width).values, width, 1);
    }
    std::ranges::sort(sigmas);
    return sigmas[(sigmas.size() - 1) / 2];
}

}  // namespace hd
