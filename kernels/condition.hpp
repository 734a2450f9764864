#pragma once

// From packed spectra to rows of unit noise. The data are cut into chunks of some 50 ms, counted from the start of the
// search. Each channel's mean and variance in each chunk feed a tracker that ignores outliers, and the tracker's
// baseline and scale are applied. Both devices do the same float operations in the same order, and agree exactly.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "hd/source.hpp"
#include "kernels/rows.hpp"

namespace hd::kernels {

/// Packed spectra on the device, beginning at the start of a chunk.
struct Spectra {
    const std::uint8_t* data = nullptr;
    Packing packing;
    int channels = 0;
    int samples = 0;
    int chunk = 0;
    const float* scales = nullptr;    ///< [row][scale, offset][summed][channels], if the packing has rows
    int row_phase = 0;                ///< spectra of the first row that came before these
    std::uint8_t* missing = nullptr;  ///< [samples]; see is_missing

    /// One unsigned byte for each channel: the commonest form, which has kernels of its own.
    [[nodiscard]] bool plain() const {
        return packing.bits == 8 && packing.kind == SampleKind::unsigned_integer && packing.summed == 1 &&
               packing.row_samples == 0;
    }
    [[nodiscard]] constexpr int chunks() const { return divide_up(samples, chunk); }
    [[nodiscard]] HD_BOTH std::int64_t index(int t, int product) const {
        return (static_cast<std::int64_t>(t) * packing.products + product) * channels;
    }
    /// The scales of spectrum `t`; its offsets follow summed * channels later.
    [[nodiscard]] HD_BOTH const float* scales_of(int t) const {
        return scales +
               static_cast<std::int64_t>((t + row_phase) / packing.row_samples) * 2 * packing.summed * channels;
    }
};

/// The bits of the `index`-th packed value.
HD_BOTH std::uint32_t packed_code(const std::uint8_t* data, int bits, bool big_endian, std::int64_t index) {
    if (bits == 8) return data[index];
    if (bits < 8) {
        const int low = static_cast<int>(index * bits & 7);
        return data[index * bits >> 3] >> (big_endian ? 8 - bits - low : low) & ((1U << bits) - 1);
    }
    const int bytes = bits / 8;
    std::uint32_t code = 0;
    for (int i = 0; i < bytes; ++i) {
        code |= static_cast<std::uint32_t>(data[index * bytes + i]) << 8 * (big_endian ? bytes - 1 - i : i);
    }
    return code;
}

HD_BOTH float decode(std::uint32_t code, int bits, SampleKind kind) {
    if (kind == SampleKind::floating) return std::bit_cast<float>(code);
    if (kind == SampleKind::unsigned_integer && bits == 32) return static_cast<float>(code);
    const int spare = kind == SampleKind::signed_integer ? 32 - bits : 0;
    return static_cast<float>(static_cast<std::int32_t>(code << spare) >> spare);
}

HD_BOTH float intensity(const Spectra& in, int t, int channel) {
    const Packing& p = in.packing;
    float total = 0;
    for (int product = 0; product < p.summed; ++product) {
        float value =
            decode(packed_code(in.data, p.bits, p.big_endian, in.index(t, product) + channel), p.bits, p.kind);
        if (p.row_samples != 0) {
            const float* scale = in.scales_of(t) + std::ptrdiff_t{product} * in.channels + channel;
            value = value * scale[0] + scale[std::ptrdiff_t{p.summed} * in.channels];
        }
        total += value;
    }
    return total;
}

/// Whether spectrum `t` is filler, such as a recorder writes for lost packets: one value in every channel, or a copy
/// of a neighbour in its chunk. A spectrum at the top of the range is not: a bright pulse can do that.
HD_BOTH bool is_missing(const Spectra& in, int t) {
    const Packing& p = in.packing;
    if (in.channels < (p.bits < 8 ? 32 : 8)) return false;  // noise would look the same too often
    const auto code = [&](int time, int channel) {
        return packed_code(in.data, p.bits, p.big_endian, in.index(time, 0) + channel);
    };
    const std::uint32_t middle = code(t, in.channels / 2);
    const std::uint32_t top = ~0U >> (32 - p.bits) >> (p.kind == SampleKind::signed_integer ? 1 : 0);
    const int step = (in.channels / 256) | 1;
    bool level = true;
    bool as_before = t % in.chunk != 0;
    bool as_after = (t + 1) % in.chunk != 0 && t + 1 < in.samples;
    for (int i = 0; i < in.channels && (level || as_before || as_after); i += step) {
        const int channel = (i + in.channels / 2) % in.channels;
        const std::uint32_t here = code(t, channel);
        level = level && here == middle;
        as_before = as_before && here == code(t - 1, channel);
        as_after = as_after && here == code(t + 1, channel);
    }
    if (level) return middle != top || p.kind == SampleKind::floating;
    return as_before || as_after;
}

/// What is known of each channel in each chunk. Every table is [chunk][channel], channels in file order.
struct ChunkTables {
    float* mean;
    float* variance;  ///< too_few if the chunk has too few spectra to tell; 0 or NaN for a dead channel
    float* scale;     ///< counts = value * scale + base + slope * (sample in chunk); all three 0 if masked
    float* base;
    float* slope;
    float* level;         ///< the mean above the baseline, in sigma
    float* ratio;         ///< of the variance to the running one
    float* unrest;        ///< how much mean and variance wander; 1 for white noise
    std::uint8_t* valid;  ///< on entry to judge_channel, 0 if the user masks it; then 0 if anything does

    static constexpr float too_few = -1;
};

/// Stores the moments of `count` values, from the sums of their differences from `pivot`.
HD_BOTH void store_moments(const ChunkTables& out, std::int64_t at, float pivot, float sum, float squares, int count) {
    const auto n = static_cast<float>(greater(count, 2));
    const float variance = (squares - sum * sum / n) / (n - 1);
    out.mean[at] = pivot + sum / n;
    out.variance[at] = count < 12 ? ChunkTables::too_few + 0 * variance : greater(variance, 0.0F);
}

/// Each channel's running baseline and variance. Tables are [channel].
struct Tracker {
    /// Medians are of every third of this many chunks, so a pulse up to nine chunks long cannot move them.
    static constexpr int history = 27;

    int channels;
    float chunk;           ///< spectra in a chunk
    float rate;            ///< the weight of a new chunk in the baseline
    float* past_mean;      ///< [history][channel]
    float* past_variance;  ///< likewise
    float* mean;
    float* variance;
    float* unrest;
    float* count;  ///< chunks learnt from
};

using Nine = std::array<float, 9>;

/// Floyd's network of 25 exchanges.
HD_BOTH void sort_nine(Nine& v) {
    const auto order = [&](int a, int b) {
        const float low = lesser(v[a], v[b]);
        v[b] = greater(v[a], v[b]);
        v[a] = low;
    };
    // clang-format off
    order(0, 1); order(3, 4); order(6, 7); order(1, 2); order(4, 5); order(7, 8); order(0, 1); order(3, 4); order(6, 7);
    order(0, 3); order(3, 6); order(0, 3); order(1, 4); order(4, 7); order(1, 4); order(2, 5); order(5, 8); order(2, 5);
    order(1, 3); order(5, 7); order(2, 6); order(4, 6); order(2, 4); order(2, 3); order(5, 6);
    // clang-format on
}

/// What a channel has been like lately, whatever a pulse has done to it.
struct Usual {
    float mean, variance;
    float spread, variance_spread;  ///< from chunk to chunk, as 1.2 sigma
};

HD_BOTH bool is_measured(float variance) {
    return static_cast<bool>(static_cast<int>(variance > 0) &
                             static_cast<int>(variance < std::numeric_limits<float>::max()));
}

/// The moments of a chunk and of every third before it, each [channel].
struct Past {
    std::array<const float*, 9> mean, variance;
};

/// Of chunk `k`, which goes to `slot`. The history must hold the chunks before the tables' first.
HD_BOTH Past past_of(const Tracker& state, const ChunkTables& chunks, int k, int slot) {
    Past past{};
    HD_UNROLL
    for (int j = 0; j < 9; ++j) {
        const bool recent = k >= 3 * j;
        const std::int64_t row = recent ? k - 3 * j : (slot + Tracker::history - 3 * j) % Tracker::history;
        past.mean[j] = (recent ? chunks.mean : state.past_mean) + row * state.channels;
        past.variance[j] = (recent ? chunks.variance : state.past_variance) + row * state.channels;
    }
    return past;
}

/// Neither this nor track_channel() has branches, so that a loop over channels vectorises.
HD_BOTH Usual usual_at(const Past& past, int c) {
    const float own_mean = past.mean[0][c];
    const float own_variance = past.variance[0][c];
    Nine means{};
    Nine variances{};
    HD_UNROLL
    for (int j = 0; j < 9; ++j) {
        const float mean = past.mean[j][c];
        const float variance = past.variance[j][c];
        means[j] = is_measured(variance) ? mean : own_mean;
        variances[j] = is_measured(variance) ? variance : own_variance;
    }
    sort_nine(means);
    sort_nine(variances);
    // Ranks 1 and 5 of 9 lie 1.2 sigma apart, and three high outliers do not reach them.
    return {means[4], variances[4], means[5] - means[1], variances[5] - variances[1]};
}

/// One channel's part of a Tracker.
struct Running {
    float mean, variance, unrest, count;

    static HD_BOTH Running of(const Tracker& state, int c) {
        return {state.mean[c], state.variance[c], state.unrest[c], state.count[c]};
    }
    HD_BOTH void store(const Tracker& state, int c) const {
        state.mean[c] = mean;
        state.variance[c] = variance;
        state.unrest[c] = unrest;
        state.count[c] = count;
    }
};

/// One chunk of one channel.
struct Sighting {
    float mean, variance;
    Usual usual;
};

/// Takes chunk `k` of channel `c` into `slot` of the history and into the running values, and writes the chunk's scale
/// and baseline.
HD_BOTH void track_channel(const Tracker& state, const ChunkTables& chunks, int k, int slot, int c,
                           const Sighting& seen, Running& running) {
    const std::int64_t at = static_cast<std::int64_t>(k) * state.channels + c;
    const float mean = seen.mean;
    const float variance = seen.variance;
    const Usual usual = seen.usual;
    const bool measured = is_measured(variance);
    state.past_mean[slot * state.channels + c] = mean;
    state.past_variance[slot * state.channels + c] = variance;
    const float sigma = std::sqrt(usual.variance);
    const float error = sigma / std::sqrt(state.chunk);
    const float variance_error = usual.variance * std::sqrt(2 / state.chunk);

    const float old_mean = running.mean;
    const float old_variance = running.variance;
    const float old_unrest = running.unrest;
    const float count = running.count;
    const float share = 1 / (count + 1);
    const auto follow = [](float old, float value, float median, float outlier, float weight, float leash) {
        const float next = old + weight * ((std::abs(value - median) > outlier ? median : value) - old);
        return bounded(next, median - leash, median + leash);  // after a step, catch up as soon as the median has
    };
    float new_mean = follow(old_mean, mean, usual.mean, 2.5F * error + 2 * usual.spread, greater(share, state.rate),
                            0.35F * sigma + 3 * error + usual.spread);
    float new_variance =
        follow(old_variance, variance, usual.variance, 4 * variance_error + 2 * usual.variance_spread,
               greater(share, 2.5F * state.rate), 0.15F * usual.variance + 2 * variance_error + usual.variance_spread);
    const float wander = lesser(greater(usual.spread / error, usual.variance_spread / variance_error) / 1.2F, 16.0F);
    float new_unrest = old_unrest + greater(share, 0.125F) * (wander - old_unrest);
    new_mean = measured ? new_mean : old_mean;
    new_variance = measured ? new_variance : old_variance;
    new_unrest = measured ? new_unrest : old_unrest;
    running.mean = new_mean;
    running.variance = new_variance;
    running.unrest = new_unrest;
    running.count = measured ? count + 1 : count;

    const float start = count > 0 ? old_mean : new_mean;
    const float inverse = 1 / std::sqrt(new_variance);
    const float usable = variance == ChunkTables::too_few ? new_variance : 0;
    const float scale = (measured ? new_variance : usable) > 0 ? channel_sigma * inverse : 0;
    chunks.scale[at] = scale;
    chunks.base[at] = -start * scale;
    chunks.slope[at] = (start - new_mean) * scale / state.chunk;
    chunks.level[at] = measured ? (mean - (start + new_mean) / 2) * inverse : 0;
    chunks.ratio[at] = measured ? variance / new_variance : 1;
    chunks.unrest[at] = new_unrest;
}

/// Masks channel `c` in chunk `k` if it is dead or, when `clean`, far more restless than channels across the band.
/// A bright pulsar makes all of them restless, and is left alone.
HD_BOTH void judge_channel(const ChunkTables& chunks, int channels, bool clean, int k, int c) {
    const std::int64_t first = static_cast<std::int64_t>(k) * channels;
    const std::int64_t at = first + c;
    bool valid = chunks.valid[at] != 0 && chunks.scale[at] > 0;
    if (valid && clean && chunks.unrest[at] > 4) {
        Nine others{};
        HD_UNROLL
        for (int j = 0; j < 9; ++j) {
            const std::int64_t other = first + (c + j * divide_up(channels, 9)) % channels;
            others[j] = chunks.unrest[chunks.variance[other] > 0 ? other : at];  // the dead have no say
        }
        sort_nine(others);
        valid = chunks.unrest[at] <= 3 * others[4];
    }
    chunks.valid[at] = valid ? 1 : 0;
    if (!valid) chunks.scale[at] = chunks.base[at] = chunks.slope[at] = 0;
}

/// The band is cut into this many slices to tell a level common to all channels from one in a few.
inline constexpr int level_slices = 32;

/// Means over the valid channels of one slice in one chunk; NaN if there are none.
struct SliceMeans {
    float level, ratio;
};

HD_BOTH SliceMeans slice_means(const ChunkTables& chunks, int channels, int k, int slice) {
    const std::int64_t first = static_cast<std::int64_t>(k) * channels;
    float ratios = 0;
    float sum = 0;
    int count = 0;
    for (int c = slice * channels / level_slices; c < (slice + 1) * channels / level_slices; ++c) {
        sum += chunks.valid[first + c] != 0 ? chunks.level[first + c] : 0;
        ratios += chunks.valid[first + c] != 0 ? chunks.ratio[first + c] : 0;
        count += chunks.valid[first + c];
    }
    return {sum / static_cast<float>(count), ratios / static_cast<float>(count)};
}

/// Counts are
///     round(value * scale + ((base + slope * ramp(t)) + dither_step(t) * dither_sign(row)))
/// with t counted from the start of the chunk. Without the dither, rounding would give data of few levels a mean.
HD_BOTH float ramp(int t) { return static_cast<float>((t & ~15) + 8); }
HD_BOTH float dither_step(int t) { return static_cast<float>((t & 1) << 1 | (t & 2) >> 1) / 4 - 0.375F; }
HD_BOTH float dither_sign(int row) {
    const std::uint32_t mixed = static_cast<std::uint32_t>(row) * 0x9E3779B1U;
    return ((mixed ^ mixed >> 15) * 0x85EBCA6BU) >> 31 != 0 ? 1.0F : -1.0F;
}

}  // namespace hd::kernels
