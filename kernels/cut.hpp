// Dedispersed pictures of a level, both as its data came and as cleaning would have them. For each row r of a picture,
// and over that row's channels c that have data at sample t = first + i + round(slope * delay[c]):
//
//     plain[r][i]  = sum of (in[c][t] - lasting[t])            count[r][i]  = sum of 1
//     clean[r][i]  = sum of (in[c][t] - lasting[t] - baseline[t]) * weight[t]    weight[r][i] = sum of weight[t]
//
// Values are in counts / 2^offset_bits, and weights in 1 / full_weight. Both devices add the channels of a segment in
// order, and then the segments.
#pragma once

#include "kernels/clean.hpp"

namespace hd::kernels {

struct alignas(16) CutSums {
    float plain, count, clean, weight;

    HD_BOTH void operator+=(const CutSums& more) {
        plain += more.plain, count += more.count, clean += more.clean, weight += more.weight;
    }
};

struct Cut {
    CoarseLayout layout{};
    DelayLines in{}, tables{};               ///< as in Cleaning
    double slope = 0;                        ///< samples for each unit of delay
    int first_channel = 0, end_channel = 0;  ///< coarse ones
    int per = 1;                             ///< coarse channels in a row of the picture
    int first = 0, bins = 0;
    int valid = 0;          ///< the end of the samples that have data
    int oldest = 0;         ///< the first that is kept at the top of the band,
    double kept_slope = 0;  ///< and how many samples later that is for each unit of delay
    std::int64_t out = 0;   ///< where its sums begin, which are [row][bin]
    int projects = 1;       ///< 0 leaves out `lasting`, and the baselines that were found after it
    /// Without this and `projects`, the tables may hold anything, and only the plain sums are good.
    bool weighs = true;

    [[nodiscard]] constexpr int rows() const { return divide_up(end_channel - first_channel, per); }
    /// Coarse channels in a segment of a row, which is as much as a GPU's thread should add by itself.
    [[nodiscard]] constexpr int segment() const { return divide_up(64, layout.per); }
    [[nodiscard]] constexpr std::int64_t end() const { return out + std::int64_t{rows()} * bins; }
    /// The first sample with data in a coarse channel whose first row has this delay.
    [[nodiscard]] HD_BOTH int earliest(double delay) const {
        return bounded(oldest + static_cast<int>(kept_slope * delay), 0, valid);
    }
    [[nodiscard]] HD_BOTH int start(double delay) const {
        return first + static_cast<int>(std::floor(slope * delay + 0.5));
    }
};

HD_BOTH void add_to_cut(int count, int lasting, int baseline, int weight, float& plain_sum, float& count_sum,
                        float& clean_sum, float& weight_sum) {
    const float live = count != 0 ? 1 : 0;
    const float plain = live * static_cast<float>(count * (1 << offset_bits) - lasting);
    const float share = live * static_cast<float>(weight);
    plain_sum += plain;
    count_sum += live;
    clean_sum += (plain - static_cast<float>(baseline)) * share;
    weight_sum += share;
}

}  // namespace hd::kernels
