#include "pipeline/search/measure/picture.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

/// The mean levels in some blocks of time, of each slice and of the whole band.
class BlockLevels {
public:
    static constexpr int most = picture_bins / kernels::tile_samples;
    static constexpr int whole = kernels::most_slices;

    BlockLevels() {
        for (Block& block : levels_) block.fill(HUGE_VALF);
    }

    void set(int block, int slice, Picture::Sum sum) {
        blocks_ = std::max(blocks_, block + 1);
        if (!(sum.weight > 0)) return;
        levels_[block][slice] = sum.value / sum.weight;
        weights_[slice] += sum.weight;
        ++counts_[slice];
    }

    /// Sorts all the slices side by side, which takes no branches.
    void sort() {
        for (int block = 1; block < blocks_; ++block) {
            Block rising = levels_[block];
            for (Block& earlier : std::span(levels_).first(block)) {
                for (std::size_t i = 0; i < rising.size(); ++i) {
                    const float low = kernels::lesser(earlier[i], rising[i]);
                    rising[i] = kernels::greater(earlier[i], rising[i]);
                    earlier[i] = low;
                }
            }
            levels_[block] = rising;
        }
    }

    /// The level of a slice, if it really differs from `known`. Sub-bursts may fill most of the blocks, so those that
    /// are loud beside the lowest quarter are left out.
    [[nodiscard]] float level(int slice, float known, bool expected) const {
        const int count = counts_[slice];
        if (count < 3) return known;
        const float weight = weights_[slice];
        const float ceiling = levels_[count / 4][slice] + loud_sigmas / std::sqrt(weight / static_cast<float>(count));
        int kept = 0;
        for (int block = 0; block < blocks_; ++block) kept += levels_[block][slice] <= ceiling ? 1 : 0;
        const float level = (levels_[(kept - 1) / 2][slice] + levels_[kept / 2][slice]) / 2 - known;
        return known + level * (expected ? 1 : trust_in(level * std::sqrt(weight / (std::numbers::pi_v<float> / 2))));
    }

private:
    using Block = std::array<float, whole + 4>;  // whole vectors

    std::array<Block, most> levels_{};
    Block weights_{};
    std::array<int, whole + 1> counts_{};
    int blocks_ = 0;
};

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
            const int vote = square(picture.values[i] - level * weight) > limit * weight ? 1 : -1;
            votes += weight > 0 ? vote : 0;
        }
        return votes > 1;
    });
}

float level_beside(const Picture& picture, int row, const Sides& sides) {
    std::vector<float> levels;
    levels.reserve(picture.bins);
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
    return {kernels::cpu::sum_cells(values.data() + offset(first_row), end_row - first_row, bins, span.first, span.end),
            weight(first_row, end_row, span)};
}

float Picture::weight(int first_row, int end_row, Bins span) const {
    return kernels::cpu::sum_cells(weights.data() + offset(first_row), end_row - first_row, bins, span.first, span.end);
}

void Picture::leave_out(const Event& event) {
    const Candidate& pulse = event.candidate;
    std::vector<float> bell(bins);
    for (int row = 0; row < rows; ++row) {
        const Footprint& known = event.footprint[frame.first_channel + row * frame.per];
        const float centre = frame.bin_of(pulse.time_s + known.late_s + (pulse.dm - frame.dm) * delay[row]);
        const auto sigma = static_cast<float>(std::sqrt(wing_variance) * known.sigma_s / frame.bin_s);
        const Bins span = Bins::around(centre, loud_sigmas * sigma, bins);
        kernels::cpu::fill_bell(centre - static_cast<float>(span.first), sigma / std::numbers::sqrt2_v<float>,
                                std::span(bell).first(span.size()));
        const float power = square(known.snr);
        const std::size_t first = offset(row) + span.first;
        for (int i = 0; i < span.size(); ++i) {
            const float factor = 1 / std::max(power * bell[i], 1.0F);
            values[first + i] *= factor;
            weights[first + i] *= factor;
        }
    }
}

void Picture::subtract_baseline(Bins pulse, bool expected) {
    const int slices = std::min(rows, kernels::most_slices);
    const int length = std::max(pulse.size() / 4, kernels::tile_samples);
    BlockLevels levels;
    std::array<Sum, BlockLevels::most> whole{};
    std::array<float, BlockLevels::most> block_values{}, block_weights{};
    const auto first_of = [&](int slice) {
        return rows < kernels::most_slices ? slice : slice * rows / kernels::most_slices;
    };
    int blocks = 0;
    for (int slice = 0; slice < slices; ++slice) {
        sum_blocks(cells(first_of(slice), first_of(slice + 1)), length, block_values.data(), block_weights.data());
        blocks = 0;
        for (int i = 0; (i + 1) * length <= bins; ++i) {
            if (i * length < pulse.end && (i + 1) * length > pulse.first) continue;
            whole[blocks] = {whole[blocks].value + block_values[i], whole[blocks].weight + block_weights[i]};
            levels.set(blocks++, slice, {block_values[i], block_weights[i]});
        }
    }
    for (int block = 0; block < blocks; ++block) levels.set(block, BlockLevels::whole, whole[block]);
    levels.sort();
    const float common = levels.level(BlockLevels::whole, 0, expected);
    for (int slice = 0; slice < slices; ++slice) {
        const float level = levels.level(slice, common, false);
        if (level == 0) continue;
        const int first = first_of(slice);
        kernels::cpu::subtract_level(
            {&values[offset(first)], &weights[offset(first)], first_of(slice + 1) - first, bins}, level);
    }
}

BoxSums::BoxSums(const Picture& picture, int first_row, int end_row, int width)
    : count(std::max(picture.bins - width + 1, 0)) {
    kernels::cpu::add_rows(picture.cells(first_row, end_row), values.data(), weights.data());
    fullest = kernels::cpu::loudest_box(std::span(weights).first(picture.bins), 1);
    for (auto* sums : {&values, &weights})
        kernels::cpu::sum_boxes(std::span(*sums).first(picture.bins), width, sums->data());
}

Pictures::Pictures(const Frame& frame, std::span<const kernels::CutSums> sums, const Band& band, float noise)
    : clean{frame, frame.rows(), frame.bins, Aligned<float>(sums.size()), Aligned<float>(sums.size()), {}},
      plain{frame, frame.rows(), frame.bins, Aligned<float>(sums.size()), Aligned<float>(sums.size()), {}} {
    clean.delay.reserve(clean.rows);
    for (int first = frame.first_channel; first < frame.end_channel; first += frame.per) {
        const int last = std::min(first + frame.per, frame.end_channel) - 1;
        clean.delay.push_back(static_cast<float>(band.coarse[first].delay + band.coarse[last].delay) / 2);
    }
    plain.delay = clean.delay;
    kernels::cpu::split_cut(sums.data(), 1 / (noise * kernels::channel_sigma * (1 << kernels::offset_bits)),
                            {clean.values.data(), clean.weights.data(), clean.rows, clean.bins},
                            {plain.values.data(), plain.weights.data(), plain.rows, plain.bins});
}

float Pictures::clipped(int first_row, int end_row, Bins span) const {
    const float all = plain.weight(first_row, end_row, span);
    return all > 0 ? std::max(1 - clean.weight(first_row, end_row, span) / all, 0.0F) : 0;
}

float Pictures::clipped_around(int first_row, int end_row, Bins pulse) const {
    const auto around = [&](const Picture& picture) {
        return picture.weight(first_row, end_row, {0, pulse.first}) +
               picture.weight(first_row, end_row, {pulse.end, picture.bins});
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

void restore(Picture& clean, const Picture& plain, Bins span, float width) {
    const int box = std::clamp(static_cast<int>(std::lround(width)), 1, std::max(span.size(), 1));
    std::vector<float> loudest(plain.rows, NAN);
    for (int row = 0; row < plain.rows; ++row) {
        const float weight = plain.weight(row, row + 1, span) / static_cast<float>(span.size());
        if (!(weight > 0)) continue;
        const auto values = std::span(plain.values).subspan(plain.offset(row) + span.first, span.size());
        loudest[row] = kernels::cpu::loudest_box(values, box) / std::sqrt(weight * static_cast<float>(box));
    }
    // The loudest box of mere noise is about this.
    const float floor =
        std::sqrt(2 * std::log(std::max(static_cast<float>(span.size()) / static_cast<float>(box), 2.0F)));
    const int side = std::max(span.size(), 2 * kernels::tile_samples);
    const Sides sides{
        {{std::max(span.first - side, 0), span.first}, {span.end, std::min(span.end + side, plain.bins)}}};
    const int narrow = plain.rows / kernels::least_coarse_for_narrow;  // so many loud rows are interference
    std::vector<float> near;
    for (int row = 0; row < plain.rows; ++row) {
        if (loudest[row] > loud_sigmas + floor && plain.rows >= kernels::least_coarse_for_narrow) {
            near.clear();
            const auto around =
                std::span(loudest).subspan(std::clamp(row - narrow, 0, plain.rows - 2 * narrow - 1), 2 * narrow + 1);
            std::ranges::copy_if(around, std::back_inserter(near), [](float v) { return v >= 0; });
            const auto outshines = [&](float other) {
                return loudest[row] > loud_sigmas + floor + scintillation_ratio * std::max(other - floor, 0.0F);
            };
            if (std::ranges::any_of(near, outshines) && outshines(median(near))) continue;
        }
        const float height = loudest[row] / std::sqrt(static_cast<float>(box));
        const bool raised = is_disturbed(plain, row, sides, 0, height);
        const float level = raised ? level_beside(plain, row, sides) : 0;
        if (raised && is_disturbed(plain, row, sides, level, height)) continue;
        const std::size_t at = plain.offset(row) + span.first;
        for (std::size_t i = at; i < at + span.size(); ++i)
            clean.values[i] = plain.values[i] - level * plain.weights[i];
        std::copy_n(plain.weights.data() + at, span.size(), clean.weights.data() + at);
    }
}

}  // namespace hd
