#include "pipeline/search/measure/look.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

constexpr int slices = 16;   // of the band
constexpr int centres = 12;  // times tried
constexpr int widest = 16;
constexpr int window = centres + widest;
constexpr int dm_steps = 3;  // on either side
/// What a sub-band's squared S/N is docked for its further trials.
constexpr float sub_band_price = 4;

using Sums = std::array<float, window>;

/// Running sums along time, which go on unchanged for a window beyond either end.
std::vector<float> running_sums(const Patch& patch, const std::vector<float>& from) {
    const std::size_t length = patch.bins + 2 * window;
    std::vector<float> sums(patch.rows * length);
    for (int row = 0; row < patch.rows; ++row) {
        const auto out = std::span(sums).subspan(row * length, length).subspan(window + 1);
        std::inclusive_scan(&from[patch.offset(row)], &from[patch.offset(row)] + patch.bins, out.begin());
        std::ranges::fill(out.subspan(patch.bins), out[patch.bins - 1]);
    }
    return sums;
}

struct Slices {
    int first, end;
};

/// The bands worth trying: those that share at least half of themselves, or of the guess's rows, with the guess.
std::vector<Slices> bands_near(int rows, int first_row, int end_row, int bands) {
    std::vector<Slices> result{{0, slices}};
    for (const int size : {12, 8, 6, 4, 3, 2}) {
        if (size * bands < slices) break;
        for (int first = 0; first + size <= slices; first += size > 8 ? 4 : size / 3 + (size < 3 ? 1 : 0)) {
            const int low = first * rows / slices;
            const int high = (first + size) * rows / slices;
            const int shared = std::min(high, end_row) - std::max(low, first_row);
            if (2 * shared >= std::min(high - low, end_row - first_row)) result.push_back({first, first + size});
        }
    }
    return result;
}

struct Best {
    float merit = 0;  ///< squared S/N, less any price
    Slices band{0, slices};
    int step = 0, width = 0, centre = 0;
};

void try_band(const Sums& values, const Sums& weights, const std::vector<int>& widths, Best trial, Best& best) {
    const float price = trial.band.end - trial.band.first < slices ? sub_band_price : 0;
    for (const int width : widths) {
        const int start = (widest - width) / 2;
        std::array<float, centres> merits{};
        int better = 0;
        for (int i = 0; i < centres; ++i) {
            const float sum = values[start + i + width] - values[start + i];
            merits[i] = sum * std::abs(sum) / std::max(weights[start + i + width] - weights[start + i], 1.0F) - price;
            better += merits[i] > best.merit ? 1 : 0;
        }
        if (better == 0) continue;
        trial.centre = static_cast<int>(std::ranges::max_element(merits) - merits.begin());
        trial.merit = merits[trial.centre];
        trial.width = width;
        best = trial;
    }
}

}  // namespace

bool look(const Patch& patch, const LookLimits& limits, Guess& guess) {
    const Frame& frame = patch.frame;
    const int first_row = guess.first_group / frame.per;
    const int end_row = kernels::divide_up(guess.end_group, frame.per);
    const float pivot = (patch.delay[first_row] + patch.delay[end_row - 1]) / 2;
    const float extent = (patch.delay[end_row - 1] - patch.delay[first_row]) * static_cast<float>(end_row - first_row) /
                         static_cast<float>(std::max(end_row - first_row - 1, 1));
    const auto width = static_cast<float>(guess.width / frame.bin_s);
    const float slope_step = extent > 0 ? 0.6F * std::max(width, 2.0F) / extent : 0;
    const int most = std::clamp(static_cast<int>(std::lround(limits.width_max / frame.bin_s)), 1, widest);
    std::vector<int> widths;
    for (const float factor : {0.5F, 0.7F, 1.0F, 1.4F, 2.0F}) {
        const int bins = std::clamp(static_cast<int>(std::lround(factor * width)), 1, most);
        if (widths.empty() || bins > widths.back()) widths.push_back(bins);
    }
    const std::vector<Slices> bands = bands_near(patch.rows, first_row, end_row, limits.bands);
    const std::vector<float> value_sums = running_sums(patch, patch.values);
    const std::vector<float> weight_sums = running_sums(patch, patch.weights);
    const int origin = static_cast<int>(std::lround(frame.bin_of(guess.time))) - window / 2;

    Best best;
    for (const int step : {0, -1, 1, -2, 2, -dm_steps, dm_steps}) {
        const float slope = slope_step * static_cast<float>(step);
        const double dm = frame.dm + slope * frame.bin_s;
        const double half_step = slope_step * frame.bin_s / 2;
        if (step != 0 && (slope == 0 || dm < -half_step || dm > limits.dm_max + half_step)) continue;
        std::array<Sums, slices + 1> values{};
        std::array<Sums, slices + 1> weights{};
        for (int slice = 0; slice < slices; ++slice) {
            values[slice + 1] = values[slice];
            weights[slice + 1] = weights[slice];
            for (int row = slice * patch.rows / slices; row < (slice + 1) * patch.rows / slices; ++row) {
                const float start = static_cast<float>(origin + window) + slope * (patch.delay[row] - pivot) + 0.5F;
                const std::size_t at =
                    static_cast<std::size_t>(row) * (patch.bins + 2 * window) +
                    static_cast<std::size_t>(std::clamp(start, 0.0F, static_cast<float>(patch.bins + window)));
                for (int i = 0; i < window; ++i) {
                    values[slice + 1][i] += value_sums[at + i];
                    weights[slice + 1][i] += weight_sums[at + i];
                }
            }
        }
        for (const Slices& band : bands) {
            Sums band_values{};
            Sums band_weights{};
            for (int i = 0; i < window; ++i) {
                band_values[i] = values[band.end][i] - values[band.first][i];
                band_weights[i] = weights[band.end][i] - weights[band.first][i];
            }
            try_band(band_values, band_weights, widths, {.band = band, .step = step}, best);
        }
    }
    guess.snr = std::sqrt(best.merit);
    if (best.merit == 0) return true;

    const int old_groups = guess.end_group - guess.first_group;
    const int start = origin + (widest - best.width) / 2 + best.centre;
    guess.dm = std::clamp(frame.dm + slope_step * static_cast<float>(best.step) * frame.bin_s, 0.0, limits.dm_max);
    guess.time = frame.time_of(start + best.width / 2.0) - (guess.dm - frame.dm) * pivot;
    guess.width = best.width * frame.bin_s;
    guess.first_group = best.band.first * patch.rows / slices * frame.per;
    guess.end_group = std::min(best.band.end * patch.rows / slices * frame.per, frame.end_group);
    const bool narrowest = best.width == widths.front() && (best.width > 1 || frame.level > 0);
    const bool widest_tried = best.width == widths.back() && best.width < most;
    return !narrowest && !widest_tried && std::abs(best.step) < dm_steps && best.centre > 0 &&
           best.centre < centres - 1 && guess.end_group - guess.first_group <= 2 * old_groups;
}

}  // namespace hd
