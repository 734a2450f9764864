#include "pipeline/search/measure/patch.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {

float trust_in_level(float significance) { return ramp_between(std::abs(significance), 2.5F, 4); }

Patch::Patch(const Frame& where, std::span<const std::int32_t> counts, const Band& band, const Coverage& coverage)
    : frame(where), rows(frame.rows()), bins(frame.bins), values(counts.size()), weights(counts.size()), delay(rows) {
    const double bin = std::ldexp(1, frame.level);
    const double samples_per_delay = frame.dm / frame.bin_s * bin;
    Coverage::Tally tally(bins, bin, frame.valid_first << frame.level, frame.valid_end << frame.level);
    for (int row = 0; row < rows; ++row) {
        const int first = frame.first_group + row * frame.per;
        const int end = std::min(first + frame.per, frame.end_group);
        for (int g = first; g < end; ++g) {
            const Span& group = band.groups[g];
            tally.add(coverage, g, static_cast<double>(frame.first) * bin + samples_per_delay * group.delay,
                      samples_per_delay * group.extent);
            delay[row] += static_cast<float>(group.delay) / static_cast<float>(end - first);
        }
        tally.take(weights_of(row));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = weights[i] > 0 ? static_cast<float>(counts[i]) / kernels::channel_sigma : 0;
    }
}

void Patch::level(float centre, float width) {
    const int length = std::max(static_cast<int>(std::lround(width)), bins / 16);
    std::vector<int> starts;
    for (int start = 0; start + length <= bins; start += length) {
        if (std::abs(static_cast<float>(2 * start + length) / 2 - centre) >
            2 * width + static_cast<float>(length) / 2) {
            starts.push_back(start);
        }
    }
    const std::size_t count = starts.size();
    const int slices = std::min(rows, 16);
    std::vector<float> sums(slices * count);
    std::vector<float> sum_weights(slices * count);
    std::vector<float> total(bins);
    const auto add_up = [&](const std::vector<float>& from, int slice, std::vector<float>& to) {
        std::ranges::fill(total, 0);
        for (int row = slice * rows / slices; row < (slice + 1) * rows / slices; ++row) {
            for (int i = 0; i < bins; ++i) total[i] += from[offset(row) + i];
        }
        for (std::size_t j = 0; j < count; ++j)
            to[slice * count + j] = std::reduce(&total[starts[j]], &total[starts[j]] + length);
    };
    for (int slice = 0; slice < slices; ++slice) {
        add_up(values, slice, sums);
        add_up(weights, slice, sum_weights);
    }

    std::vector<float> levels;
    const auto level_of = [&](int first_slice, int end_slice, float known, float strictness) {
        levels.clear();
        float all = 0;
        for (std::size_t j = 0; j < count; ++j) {
            float sum = 0;
            float weight = 0;
            for (int slice = first_slice; slice < end_slice; ++slice) {
                sum += sums[slice * count + j];
                weight += sum_weights[slice * count + j];
            }
            if (weight > 0) levels.push_back(sum / weight - known);
            all += weight;
        }
        if (levels.size() < 4) return known;
        // Sub-bursts may fill most of the flanks, so what stands well above the lowest quarter is left out.
        std::ranges::sort(levels);
        const float ceiling = levels[levels.size() / 4] + 4 / std::sqrt(all / static_cast<float>(levels.size()));
        const float level = median({levels.begin(), std::ranges::upper_bound(levels, ceiling)});
        return known + level * trust_in_level(level * std::sqrt(all) / 1.25F / strictness);
    };
    const float common = level_of(0, slices, 0, 1);
    for (int slice = 0; slice < slices; ++slice) {
        const float own = level_of(slice, slice + 1, common, 1.3F);
        if (own == 0) continue;
        for (std::size_t i = offset(slice * rows / slices); i < offset((slice + 1) * rows / slices); ++i) {
            values[i] -= own * weights[i];
        }
    }
}

void Patch::drop(std::span<const int> dropped) {
    for (const int row : dropped) {
        std::ranges::fill(values_of(row), 0);
        std::ranges::fill(weights_of(row), 0);
    }
}

}  // namespace hd
