// The levels of the pyramid whose samples last a chunk or more. The conditioner's baseline would follow their pulses
// and take them away, so they are made from the chunks' means instead, each level with a baseline that is slow beside
// its own samples.
#pragma once

#include "kernels/condition.hpp"
#include "kernels/delay_lines.hpp"

namespace hd::kernels {

inline constexpr int most_slow_levels = 24;
/// A slow level's baseline is a mean over this many of its samples, which takes 1 % from the widest pulse that it
/// serves.
inline constexpr float slow_baseline_samples = 384;

struct SlowLevels {
    /// What one level knows of one channel. Means are in the data's own units, counted from the channel's first.
    struct State {
        float pivot, scale;  ///< zeros until the channel has had data
        float baseline, deviation;
        float learnt;       ///< samples that the baseline is worth
        float sum, chunks;  ///< of the sample that is being made: mean * present, and present, in whole chunks
    };

    std::array<DelayLines, most_slow_levels> out;  ///< each from the sample that holds the first chunk
    int levels = 0;
    int channels = 0;
    int chunk = 0;
    float first_chunks = 0;  ///< that the conditioner's first baseline is worth
    int phase = 0;           ///< the first chunk's number, modulo the chunks in a sample of the top level
    State* states;           ///< [level][channel]
    const int* row_of;       ///< [channel]
};

/// Ends a sample of a slow level, which spans `whole` chunks, and returns it in counts; 0 if it had no data.
HD_BOTH int finish_slow_sample(SlowLevels::State& state, float whole, int chunk, int row) {
    const float present = state.chunks;
    const float mean = state.sum / present;
    state.sum = state.chunks = 0;
    if (!(present > 0)) return 0;
    const float share = present / whole;
    const float to_counts = state.scale * std::sqrt(static_cast<float>(chunk) * whole);
    const float offset = mean - state.baseline;
    const int counts = to_count(offset * to_counts * share);
    const float limit = loud_sigmas * greater(state.deviation, channel_sigma / to_counts);
    const float step = bounded(offset, -limit, limit);
    state.learnt = lesser(state.learnt + share, float{slow_baseline_samples});
    state.baseline += step * (share / state.learnt);
    state.deviation += (std::abs(step) - state.deviation) * (1.0F / baseline_chunks);
    return counts != 0 ? counts : least_count(row);
}

/// Adds `count` chunks of channel `c` to a level. With `last`, chunks without data then complete its sample.
HD_BOTH void extend_slow_level(const SlowLevels& slow, const ChunkTables& chunks, int count, bool last, int level,
                               int c) {
    const int row = slow.row_of[c];
    if (row < 0) return;
    const Rows out = slow.out[level].row(row);
    const auto whole = static_cast<float>(1 << level);
    const int chunk = slow.chunk;
    const int channels = slow.channels;
    const int phase = slow.phase & ((1 << level) - 1);
    const int end = last ? round_up(phase + count, 1 << level) - phase : count;
    SlowLevels::State state = slow.states[level * channels + c];
    // Chunks must be taken in turn, so several are loaded at once rather than waited for one by one.
    constexpr int together = 8;
    for (int first = 0; first < end; first += together) {
        struct Seen {
            float scale, base, mean, present;
        };
        std::array<Seen, together> seen{};
        HD_UNROLL
        for (int j = 0; j < together; ++j) {
            const std::int64_t at = static_cast<std::int64_t>(first + j) * channels + c;
            if (first + j < count)
                seen[j] = {chunks.scale[at], chunks.base[at], chunks.mean[at],
                           static_cast<float>(chunks.blank[at].present)};
        }
        HD_UNROLL
        for (int j = 0; j < together; ++j) {
            if (first + j >= end) break;
            if (seen[j].scale > 0) {
                if (state.scale == 0) {
                    state.pivot = -seen[j].base / seen[j].scale;
                    state.learnt = slow.first_chunks / whole;
                }
                state.scale = seen[j].scale;
                const float present = seen[j].present * (1 / static_cast<float>(chunk));
                state.sum += present * (seen[j].mean - state.pivot);
                state.chunks += present;
            }
            const int number = phase + first + j;
            if (((number + 1) & ((1 << level) - 1)) == 0)
                out.at(0, number >> level) = static_cast<std::int16_t>(finish_slow_sample(state, whole, chunk, row));
        }
    }
    slow.states[level * channels + c] = state;
}

}  // namespace hd::kernels
