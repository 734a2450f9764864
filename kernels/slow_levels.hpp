// The levels of the pyramid whose samples last a chunk or more. The conditioner's baseline would follow their pulses
// and take them away, so they are made from the chunks' means instead, each level with a baseline that is slow beside
// its own samples.
#pragma once

#include "kernels/condition.hpp"

namespace hd::kernels {

inline constexpr int most_slow_levels = 24;
/// A slow level's baseline is a mean over this many of its samples, which takes 1 % from the widest pulse that it
/// serves.
inline constexpr float slow_baseline_samples = 384;

struct SlowLevels {
    /// What one level knows of one channel. Means are in the data's own units, counted from the channel's first.
    struct State {
        float baseline, deviation;
        float learnt;       ///< samples that the baseline is worth
        float sum, chunks;  ///< of the sample that is being made: mean * present, and present, in whole chunks
    };
    struct Channel {
        float pivot, scale;
    };

    std::array<Rows, most_slow_levels> out;  ///< each from the sample that holds the first chunk
    int levels = 0;
    int channels = 0;
    int chunk = 0;
    float first_chunks = 0;  ///< that the conditioner's first baseline is worth
    int phase = 0;           ///< the first chunk's number, modulo the chunks in a sample of the top level
    State* states;           ///< [level][channel]
    Channel* starts;         ///< [channel]; zeros until the channel has had data
    const int* row_of;       ///< [channel]
};

/// Takes chunk `k` of a channel up through the levels whose samples it completes. From `count` on, chunks are blank.
HD_BOTH void add_to_slow_levels(const SlowLevels& slow, const ChunkTables& chunks, int count, int k, int c) {
    const int row = slow.row_of[c];
    if (row < 0) return;
    const std::int64_t at = static_cast<std::int64_t>(k) * slow.channels + c;
    SlowLevels::Channel& channel = slow.starts[c];
    float present = 0;
    float sum = 0;
    if (k < count && chunks.scale[at] > 0) {
        if (channel.scale == 0) {
            channel.pivot = -chunks.base[at] / chunks.scale[at];
            for (int level = 0; level < slow.levels; ++level) {
                slow.states[level * slow.channels + c].learnt = slow.first_chunks / static_cast<float>(1 << level);
            }
        }
        channel.scale = chunks.scale[at];
        present = static_cast<float>(chunks.blank[at].present) / static_cast<float>(slow.chunk);
        sum = present * (chunks.mean[at] - channel.pivot);
    }
    const int number = slow.phase + k;
    for (int level = 0; level < slow.levels; ++level) {
        SlowLevels::State& state = slow.states[level * slow.channels + c];
        state.sum += sum;
        state.chunks += present;
        if (((number + 1) & ((1 << level) - 1)) != 0) return;
        sum = state.sum;
        present = state.chunks;
        state.sum = state.chunks = 0;
        int counts = 0;
        if (present > 0) {
            const auto whole = static_cast<float>(1 << level);
            const float to_counts = channel.scale * std::sqrt(static_cast<float>(slow.chunk) * whole);
            const float offset = sum / present - state.baseline;
            counts = to_count(offset * to_counts * present / whole);
            counts = counts != 0 ? counts : least_count(row);
            const float limit = loud_sigmas * greater(state.deviation, channel_sigma / to_counts);
            const float step = bounded(offset, -limit, limit);
            state.learnt = lesser(state.learnt + present / whole, float{slow_baseline_samples});
            state.baseline += step * present / whole / state.learnt;
            state.deviation += (std::abs(step) - state.deviation) / baseline_chunks;
        }
        slow.out[level].at(row, (number >> level) - (slow.phase >> level)) = static_cast<std::int16_t>(counts);
    }
}

}  // namespace hd::kernels
