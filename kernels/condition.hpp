// From packed spectra to rows of unit noise. The data are cut into chunks of some 50 ms, counted from sample 0 of the
// observation. Each channel's mean and variance in each chunk feed a tracker that ignores outliers, and the tracker's
// baseline and scale are applied. Both devices do the same float operations in the same order, and agree exactly.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "kernels/clean.hpp"
#include "kernels/spectra.hpp"

namespace hd::kernels {

/// A channel's baseline and variance are means over this many chunks, which takes under 1 % from a pulse one chunk
/// wide.
inline constexpr float baseline_chunks = 64;
/// They may lag behind the recent median by this share of the noise, and no more, so that they catch up after a step.
inline constexpr float most_lag = 0.25F;
/// A channel is masked while it changes from chunk to chunk this many times as much as noise would, and as the rest do.
inline constexpr float restless_ratio = 3.5F;
/// A run of one value is filler if noise would give it less often than this: under once a minute in 1000 channels.
inline constexpr float filler_chance = 1e-9F;

/// Beyond this, sums of squares would overflow.
inline constexpr float largest_value = 1e17F;

/// The samples of one channel in one chunk that hold no data. Nor do any that are not numbers, or too large.
struct Blank {
    int first = 0, end = 0;
    int present = 0;          ///< the number that do hold data
    bool only_zeros = false;  ///< within [first, end), only the zeros are blank

    [[nodiscard]] HD_BOTH bool holds(int t, float value) const {
        return (t >= first && t < end && (!only_zeros || value == 0)) || !(std::abs(value) < largest_value);
    }
};

/// What is known of each channel in each chunk. Every table is [chunk][channel], channels in file order.
struct ChunkTables {
    enum State : std::uint8_t { masked, whole, in_part };

    float* mean = nullptr;
    float* variance = nullptr;  ///< too_few if the chunk has too few spectra to tell; 0 for a dead channel
    Blank* blank = nullptr;
    float* scale = nullptr;  ///< counts = value * scale + base + slope * (sample in chunk); all three 0 if masked
    float* base = nullptr;
    float* slope = nullptr;
    float* level =
        nullptr;  ///< the baseline at the chunk's end, in the data's units; NaN until the channel has had data
    float* unrest = nullptr;        ///< how much mean and variance change from chunk to chunk; 1 for white noise
    std::uint8_t* state = nullptr;  ///< on entry to judge_channel, masked if the user masks it; then a State

    static constexpr float too_few = -1;

    /// Sets scale, base and slope for a chunk of `samples`, over which the level goes from `before` to `after`.
    HD_BOTH void set_scaling(std::int64_t at, float factor, float before, float after, float samples) const {
        const float start = std::isnan(before) ? after : before;
        scale[at] = factor;
        base[at] = factor > 0 ? -start * factor : 0;
        slope[at] = factor > 0 ? (start - after) * factor / samples : 0;
    }
};

/// Spectra are taken in strips of this many. The baseline is constant over one, and one of a single value may be
/// filler.
inline constexpr int strip_samples = 16;

/// The sums of one channel's differences from a pivot.
struct Moments {
    float pivot = 0, sum = 0, squares = 0;
    int count = 0;

    HD_BOTH void add(float value) {
        if (count++ == 0) pivot = value;
        sum += value - pivot;
        squares += (value - pivot) * (value - pivot);
    }
    [[nodiscard]] HD_BOTH float mean() const { return pivot + sum / static_cast<float>(greater(count, 1)); }
    [[nodiscard]] HD_BOTH float variance() const {
        const auto n = static_cast<float>(greater(count, 2));
        return greater((squares - sum * sum / n) / (n - 1), 0.0F);
    }
    /// Whether `zeros` of the values were 0, and lie further from the rest than any noise would. In data of few levels
    /// they never do.
    [[nodiscard]] HD_BOTH bool has_stray_zeros(int zeros, const Packing& packing) const {
        const auto z = static_cast<float>(zeros);
        const Moments rest{pivot, sum + z * pivot, squares - z * pivot * pivot, count - zeros};
        return zeros > 0 && packing.bits > 2 && rest.variance() > 0 &&
               square(rest.mean()) > square(1.5F * loud_sigmas) * rest.variance();
    }
    /// Whether measure_with_blanks() must look. `level_strip` says that some whole strip held one value.
    [[nodiscard]] HD_BOTH bool may_hold_filler(int zeros, bool level_strip, const Packing& packing) const {
        return (level_strip && squares > 0) || !(squares < largest_value * largest_value) ||
               has_stray_zeros(zeros, packing);
    }
    HD_BOTH void store(const ChunkTables& out, std::int64_t at, Blank blank = {}) const {
        blank.present = count;
        out.mean[at] = mean();
        out.variance[at] = count < strip_samples ? ChunkTables::too_few : variance();
        out.blank[at] = blank;
    }
};

/// Looks closely at a channel whose chunk may hold filler, and stores the moments of the rest. Filler is zeros that
/// noise cannot reach, or a run of one value that is too long for chance. A run above the rest may be a pulse, and
/// stays.
HD_SLOW void measure_with_blanks(const Spectra& in, const ChunkTables& out, int chunk, int channel) {
    const int start = chunk * in.chunk;
    const int length = lesser(in.chunk, in.samples - start);
    const auto each = [&](auto take) {
        for (int t = 0; t < length; ++t) {
            if (in.missing[start + t] == 0) take(t, intensity(in, start + t, channel));
        }
    };
    const auto widen = [](Blank& blank, int first, int end) {
        blank.first = blank.end > 0 ? lesser(blank.first, first) : first;
        blank.end = end;
    };
    Moments all;
    int zeros = 0;
    int run = 0;
    int longest = 0;
    float last = 0;
    float filler = 0;
    each([&](int, float value) {
        if (Blank{}.holds(0, value)) return;
        all.add(value);
        zeros += value == 0 ? 1 : 0;
        run = value == last ? run + 1 : 1;
        last = value;
        if (run > longest) longest = run, filler = value;
    });
    const std::int64_t at = static_cast<std::int64_t>(chunk) * in.channels + channel;
    if (all.count == 0) return all.store(out, at, {.end = length});
    Blank blank{.only_zeros = all.has_stray_zeros(zeros, in.packing)};
    int least_run = blank.only_zeros ? 1 : length + 1;
    if (blank.only_zeros) {
        filler = 0;
    } else if (longest >= strip_samples && longest < all.count &&
               filler <= all.mean() + std::sqrt(all.variance()) / 4) {
        int alike = -longest;
        each([&](int, float value) { alike += value == filler ? 1 : 0; });
        const float share = lesser(static_cast<float>(alike + 1) / static_cast<float>(all.count - longest + 2), 0.75F);
        float chance = 1;
        least_run = 1;
        while (chance > filler_chance) chance *= share, ++least_run;
    }
    run = 0;
    each([&](int t, float value) {
        run = value == filler ? run + 1 : 0;
        if (run >= least_run) widen(blank, t + 1 - run, t + 1);
    });
    Moments rest;
    each([&](int t, float value) {
        if (!blank.holds(t, value)) rest.add(value);
    });
    rest.store(out, at, blank);
}

/// Each channel's running baseline and variance. Tables are [channel].
struct Tracker {
    /// Medians are of every third of this many chunks, so a pulse up to nine chunks long cannot move them.
    static constexpr int history = 27;

    int channels;
    float chunk;           ///< spectra in a chunk
    float* past_mean;      ///< [history][channel]
    float* past_variance;  ///< likewise
    float* running;        ///< [member of Running][channel]
};

using Nine = std::array<float, 9>;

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
    static constexpr int members = 9;

    float mean, variance, unrest;
    float count;                     ///< chunks learnt from
    float last_mean, last_variance;  ///< of the latest of them
    float stepped;                   ///< chunks since the variance first lay far from this one, while the median lags
    float earlier_mean, earliest_mean;  ///< of the two chunks before the latest

    [[nodiscard]] HD_BOTH float level() const { return count > 0 ? mean : NAN; }

    static HD_BOTH Running of(const Tracker& state, int c) {
        const float* at = state.running + c;
        const std::ptrdiff_t n = state.channels;
        return {at[0], at[n], at[2 * n], at[3 * n], at[4 * n], at[5 * n], at[6 * n], at[7 * n], at[8 * n]};
    }
    HD_BOTH void store(const Tracker& state, int c) const {
        float* at = state.running + c;
        const std::ptrdiff_t n = state.channels;
        at[0] = mean, at[n] = variance, at[2 * n] = unrest, at[3 * n] = count;
        at[4 * n] = last_mean, at[5 * n] = last_variance, at[6 * n] = stepped;
        at[7 * n] = earlier_mean, at[8 * n] = earliest_mean;
    }
};

/// One chunk of one channel.
struct ChunkMoments {
    float mean, variance;
    Usual usual;
};

/// Takes chunk `k` of channel `c` into `slot` of the history and into the running values, and writes the chunk's scale
/// and baseline.
HD_BOTH void track_channel(const Tracker& state, const ChunkTables& chunks, int k, int slot, int c,
                           const ChunkMoments& seen, Running& running) {
    const std::int64_t at = static_cast<std::int64_t>(k) * state.channels + c;
    const float mean = seen.mean;
    const float variance = seen.variance;
    const Usual usual = seen.usual;
    const bool measured = is_measured(variance);
    state.past_mean[slot * state.channels + c] = mean;
    state.past_variance[slot * state.channels + c] = variance;

    const Running old = running;
    const float rate = 1 / lesser(old.count + 1, float{baseline_chunks});
    const auto follow = [rate](float before, float value, float median, float error, float spread, float size) {
        const float outlier = real_sigmas * error + 2 * spread;
        const float next = before + rate * ((std::abs(value - median) > outlier ? median : value) - before);
        const float leash = most_lag * size + real_sigmas * error + spread;
        return bounded(next, median - leash, median + leash);
    };
    const float sigma = std::sqrt(usual.variance);
    const float error = sigma / std::sqrt(state.chunk);
    const float variance_error = usual.variance * std::sqrt(2 / state.chunk);
    const float new_mean = follow(old.mean, mean, usual.mean, error, usual.spread, sigma);
    const float new_variance =
        follow(old.variance, variance, usual.variance, variance_error, usual.variance_spread, usual.variance);
    // The larger of two such steps is 1.6 errors on average. No step counts for much, so no pulse can raise the unrest.
    const float step =
        greater(std::abs(mean - old.last_mean) / error, std::abs(variance - old.last_variance) / variance_error) / 1.6F;
    const float new_unrest = old.count > 0 ? old.unrest + rate * (lesser(step, 2 * old.unrest + 2) - old.unrest) : 1;

    // A step in the noise is followed from its third chunk until the median has come round. A pulse raises two chunks
    // at most, but for its slopes.
    const float far = greater(variance - square(mean - old.last_mean), square(old.variance) / variance);
    const float going_on = old.stepped > 2 ? Tracker::history / 2.0F + 4 - old.stepped : far - 2 * old.variance;
    const float stepped = lesser(going_on, old.count) > 0 ? old.stepped + 1 : 0;
    const float settling = old.variance + (variance - old.variance) / bounded(stepped - 2, 1.0F, 8.0F);
    running.stepped = measured ? stepped : old.stepped;
    running.variance = measured ? (stepped > 2 ? settling : new_variance) : old.variance;
    // So is a level that four chunks on end have kept, until the usual one is back. A pulse so wide is sought in the
    // slow levels.
    const float lowest = lesser(lesser(mean, old.last_mean), lesser(old.earlier_mean, old.earliest_mean));
    const float highest = greater(greater(mean, old.last_mean), greater(old.earlier_mean, old.earliest_mean));
    const float apart = lesser(greater(lowest - new_mean, new_mean - highest) - 2 * error, old.count - 2);
    const float kept = lowest > new_mean ? lowest + error : highest - error;
    const float back =
        std::abs(new_mean - usual.mean) - 2 * std::abs(mean - usual.mean) - real_sigmas * error - usual.spread;
    running.mean = measured ? (apart > 0 ? kept : back > 0 ? usual.mean : new_mean) : old.mean;
    running.earliest_mean = measured ? old.earlier_mean : old.earliest_mean;
    running.earlier_mean = measured ? old.last_mean : old.earlier_mean;
    running.unrest = measured ? new_unrest : old.unrest;
    running.count = measured ? old.count + 1 : old.count;
    running.last_mean = measured ? mean : old.last_mean;
    running.last_variance = measured ? variance : old.last_variance;

    // A chunk of one value is dead, unless a pulse may have driven it there.
    const float above = mean > running.mean + std::sqrt(running.variance) / 2 ? running.variance : 0;
    const float usable = variance != 0 ? running.variance : above;
    const float scale = usable > 0 ? channel_sigma / std::sqrt(running.variance) : 0;
    chunks.set_scaling(at, scale, old.level(), running.level(), state.chunk);
    chunks.level[at] = running.level();
    chunks.unrest[at] = running.unrest;
}

/// Masks channel `c` in chunk `k` if it is dead or, when `clean`, far more restless than channels across the band.
/// A bright pulsar makes all of them restless, and is left alone.
HD_BOTH void judge_channel(const ChunkTables& chunks, int channels, bool clean, int k, int c) {
    const std::int64_t first = static_cast<std::int64_t>(k) * channels;
    const std::int64_t at = first + c;
    bool valid = chunks.state[at] != ChunkTables::masked && chunks.scale[at] > 0;
    if (valid && clean && chunks.unrest[at] > restless_ratio) {
        Nine others{};
        HD_UNROLL
        for (int j = 0; j < 9; ++j) {
            const std::int64_t other = first + (c + j * divide_up(channels, 9)) % channels;
            others[j] = chunks.unrest[chunks.variance[other] > 0 ? other : at];  // the dead have no say
        }
        sort_nine(others);
        valid = chunks.unrest[at] <= restless_ratio * others[4];
    }
    chunks.state[at] = !valid                     ? ChunkTables::masked
                       : chunks.blank[at].end > 0 ? ChunkTables::in_part
                                                  : ChunkTables::whole;
    if (!valid) chunks.scale[at] = chunks.base[at] = chunks.slope[at] = 0;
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
