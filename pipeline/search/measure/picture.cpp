#include "pipeline/search/measure/picture.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

/// The level of some blocks, if it is real. Sub-bursts may fill most of them, so those that are loud beside the lowest
/// quarter are left out.
float level_of(std::span<const Picture::Sum> blocks, float known, bool expected) {
    std::vector<float> levels;
    float weight = 0;
    for (const Picture::Sum& block : blocks) {
        if (block.weight > 0) levels.push_back(block.value / block.weight - known);
        weight += block.weight;
    }
    if (levels.size() < 3) return known;
    std::ranges::sort(levels);
    const float ceiling =
        levels[levels.size() / 4] + loud_sigmas / std::sqrt(weight / static_cast<float>(levels.size()));
    const float level = median({levels.begin(), std::ranges::upper_bound(levels, ceiling)});
    return known + level * (expected ? 1 : trust_in(level * std::sqrt(weight / (std::numbers::pi_v<float> / 2))));
}

using Sides = std::array<Bins, 2>;

/// Whether most of a row's cells on either side of a pulse lie further from `level` than noise would, and than a
/// quarter of `height`, which is the pulse's S/N in one cell. Then it is only a part of a step, a swell or a rise in
/// the noise.
bool is_disturbed(const Picture& picture, int row, const Sides& sides, float level, float height) {
    const float limit = std::max(2.0F, square(height / 4));
    return std::ranges::any_of(sides, [&](Bins side) {
        int votes = 0;
        for (std::size_t i = picture.offset(row) + side.first; i < picture.offset(row) + side.end; ++i) {
            const float weight = picture.weights[i];
            if (weight > 0) votes += square(picture.values[i] - level * weight) > limit * weight ? 1 : -1;
        }
        return votes > 1;
    });
}

float level_beside(const Picture& picture, int row, const Sides& sides) {
    std::vector<float> levels;
    for (const Bins side : sides) {
        for (std::size_t i = picture.offset(row) + side.first; i < picture.offset(row) + side.end; ++i) {
            if (picture.weights[i] > 0) levels.push_back(picture.values[i] / picture.weights[i]);
        }
    }
    return median(levels);
}

}  // namespace

Bins Bins::around(float centre, float reach, int bins) {
    const auto within = [&](float bin) { return static_cast<int>(std::clamp(bin, 0.0F, static_cast<float>(bins))); };
    return {within(std::floor(centre - reach)), within(std::ceil(centre + reach))};
}

Picture::Sum Picture::sum(int first_row, int end_row, Bins span) const {
    Sum total;
    for (int row = first_row; row < end_row; ++row) {
        total.value += std::reduce(values.data() + offset(row) + span.first, values.data() + offset(row) + span.end);
        total.weight += std::reduce(weights.data() + offset(row) + span.first, weights.data() + offset(row) + span.end);
    }
    return total;
}

void Picture::leave_out(const Event& event) {
    const Candidate& pulse = event.candidate;
    for (int row = 0; row < rows; ++row) {
        const Footprint& known = event.footprint[frame.first_channel + row * frame.per];
        const float centre = frame.bin_of(pulse.time_s + known.late_s + (pulse.dm - frame.dm) * delay[row]);
        const auto sigma = static_cast<float>(std::sqrt(wing_variance) * known.sigma_s / frame.bin_s);
        const Bins span = Bins::around(centre, loud_sigmas * sigma, bins);
        for (int i = span.first; i < span.end; ++i) {
            const float power = square(known.snr) * std::exp(-square((static_cast<float>(i) + 0.5F - centre) / sigma));
            const float factor = 1 / std::max(power, 1.0F);
            values[offset(row) + i] *= factor;
            weights[offset(row) + i] *= factor;
        }
    }
}

void Picture::subtract_baseline(Bins pulse, bool expected) {
    const int slices = std::min(rows, kernels::most_slices);
    const int length = std::max(pulse.size() / 4, kernels::tile_samples);
    std::vector<std::vector<Sum>> blocks(slices);
    std::vector<Sum> whole;
    for (int start = 0; start + length <= bins; start += length) {
        if (start < pulse.end && start + length > pulse.first) continue;
        Sum& total = whole.emplace_back();
        for (int slice = 0; slice < slices; ++slice) {
            const Sum block = sum(slice * rows / slices, (slice + 1) * rows / slices, {start, start + length});
            blocks[slice].push_back(block);
            total = {total.value + block.value, total.weight + block.weight};
        }
    }
    const float common = level_of(whole, 0, expected);
    for (int slice = 0; slice < slices; ++slice) {
        const float level = level_of(blocks[slice], common, false);
        for (std::size_t i = offset(slice * rows / slices); level != 0 && i < offset((slice + 1) * rows / slices);
             ++i) {
            values[i] -= level * weights[i];
        }
    }
}

Pictures::Pictures(const Frame& frame, std::span<const kernels::CutSums> sums, const Band& band, float noise)
    : clean{frame, frame.rows(), frame.bins, std::vector<float>(sums.size()), std::vector<float>(sums.size()), {}} {
    for (int first = frame.first_channel; first < frame.end_channel; first += frame.per) {
        const int last = std::min(first + frame.per, frame.end_channel) - 1;
        clean.delay.push_back(static_cast<float>(band.coarse[first].delay + band.coarse[last].delay) / 2);
    }
    plain = clean;
    const float to_sigma = 1 / (noise * kernels::channel_sigma * (1 << kernels::offset_bits));
    for (int row = 0; row < clean.rows; ++row) {
        const std::size_t end = clean.offset(row + 1);
        float learnt = 0;  // the weight of a bin that was not loud
        for (std::size_t i = clean.offset(row); i < end; ++i) {
            clean.values[i] = sums[i].clean * (to_sigma / kernels::full_weight);
            clean.weights[i] = sums[i].weight * (1 / kernels::full_weight);
            learnt = std::max(learnt, clean.weights[i] / std::max(sums[i].count, 1.0F));
        }
        for (std::size_t i = clean.offset(row); i < end; ++i) {
            plain.values[i] = sums[i].plain * to_sigma * learnt;
            plain.weights[i] = sums[i].count * learnt;
        }
    }
}

float Pictures::clipped(int first_row, int end_row, Bins span) const {
    const float all = plain.sum(first_row, end_row, span).weight;
    return all > 0 ? std::max(1 - clean.sum(first_row, end_row, span).weight / all, 0.0F) : 0;
}

float Pictures::clipped_around(int first_row, int end_row, Bins pulse) const {
    const auto around = [&](const Picture& picture) {
        return picture.sum(first_row, end_row, {0, pulse.first}).weight +
               picture.sum(first_row, end_row, {pulse.end, picture.bins}).weight;
    };
    const float all = around(plain);
    return all > 0 ? std::max(1 - around(clean) / all, 0.0F) : 0;
}

Bins Pictures::reach_of(float centre, float width, int first_row, int end_row) const {
    Bins span = Bins::around(centre, 1.5F * width, plain.bins);
    const int step = std::max(static_cast<int>(width), 1);
    const float peak = plain.sum(first_row, end_row, Bins::around(centre, width / 2, plain.bins)).snr();
    // It goes on for as long as the pulse fades, and so stops short of a neighbour.
    const auto grow = [&](int& edge, int direction) {
        for (float before = peak; edge > 0 && edge < plain.bins;) {
            const int next = std::clamp(edge + direction * step, 0, plain.bins);
            const float snr = plain.sum(first_row, end_row, {std::min(edge, next), std::max(edge, next)}).snr();
            if (snr < real_sigmas || snr > before) return;
            before = snr;
            edge = next;
        }
    };
    grow(span.first, -1);
    grow(span.end, 1);
    return span;
}

Picture Pictures::restored(Bins span, float width) const {
    const int box = std::clamp(static_cast<int>(std::lround(width)), 1, std::max(span.size(), 1));
    std::vector<float> loudest(plain.rows, NAN);
    for (int row = 0; row < plain.rows; ++row) {
        const float* values = &plain.values[plain.offset(row)];
        const float weight = plain.sum(row, row + 1, span).weight / static_cast<float>(span.size());
        if (!(weight > 0)) continue;
        float sum = std::reduce(values + span.first, values + span.first + box);
        float most = std::abs(sum);
        for (int i = span.first + box; i < span.end; ++i)
            most = std::max(most, std::abs(sum += values[i] - values[i - box]));
        loudest[row] = most / std::sqrt(weight * static_cast<float>(box));
    }
    // The loudest box of mere noise is about this.
    const float floor =
        std::sqrt(2 * std::log(std::max(static_cast<float>(span.size()) / static_cast<float>(box), 2.0F)));
    const int side = std::max(span.size(), 2 * kernels::tile_samples);
    const Sides sides{
        {{std::max(span.first - side, 0), span.first}, {span.end, std::min(span.end + side, plain.bins)}}};
    Picture result = clean;
    const int narrow = plain.rows / kernels::least_coarse_for_narrow;  // so many loud rows are interference
    std::vector<float> near;
    for (int row = 0; row < plain.rows; ++row) {
        if (loudest[row] > loud_sigmas && plain.rows >= kernels::least_coarse_for_narrow) {
            near.clear();
            const auto around =
                std::span(loudest).subspan(std::clamp(row - narrow, 0, plain.rows - 2 * narrow - 1), 2 * narrow + 1);
            std::ranges::copy_if(around, std::back_inserter(near), [](float v) { return v >= 0; });
            if (loudest[row] > loud_sigmas + floor + scintillation_ratio * std::max(median(near) - floor, 0.0F))
                continue;
        }
        const float height = loudest[row] / std::sqrt(static_cast<float>(box));
        const bool raised = is_disturbed(plain, row, sides, 0, height);
        const float level = raised ? level_beside(plain, row, sides) : 0;
        if (raised && is_disturbed(plain, row, sides, level, height)) continue;
        const std::size_t at = plain.offset(row) + span.first;
        for (std::size_t i = at; i < at + span.size(); ++i)
            result.values[i] = plain.values[i] - level * plain.weights[i];
        std::copy_n(plain.weights.data() + at, span.size(), result.weights.data() + at);
    }
    return result;
}

}  // namespace hd
