// Cleaning one level of the pyramid. The channels themselves are never changed. Cleaning makes tables, for each coarse
// channel and sample, of what to subtract and what to weigh by:
//
//     cleaned[row][i] = (in[row][i] - offset[coarse channel of row][i]) * weight[coarse channel of row][i]
//
// 1. limit_narrow: a coarse channel that is loud beside its neighbours is limited.
// 2. project: the spectra along which the noise has lately been loud (NoiseModel) are taken out.
// 3. limit_broad: a level that outlasts any pulse of this scale is taken off, and loud parts of the band are limited.
//
// There are two sets of weights. The trigger's clip, so that a bright pulse still triggers. Those for measuring all but
// erase what is loud; where that was the pulse itself, the measurement takes it back from the channels.
// Every step works on whole tiles, counted from sample 0 of the observation, and keeps no state. Both devices do the
// same float operations in the same order, and agree exactly.
#pragma once

#include <limits>

#include "kernels/layout.hpp"
#include "kernels/significance.hpp"
#include "kernels/tile.hpp"
#include "kernels/tree.hpp"

namespace hd::kernels {

/// A baseline is the median of this many tiles, so a pulse of one tile, which may straddle two, cannot move it.
inline constexpr int baseline_tiles = 5;
/// The loud spectra that a model can hold. Further ones, if they are narrow, lower their channels' weights.
inline constexpr int most_spectra = 8;

/// Samples on either side of its output that cleaning reads.
inline constexpr int cleaning_reach = baseline_tiles / 2 * tile_samples;
/// Offsets are kept in counts / 2^offset_bits, and weights in 1 / full_weight.
inline constexpr int offset_bits = 3;
inline constexpr float full_weight = 32767;
/// Each of the two parts of an offset is at most this, so that their sum fits.
inline constexpr float most_offset = 16383;

/// What has been learnt of a level's noise. Arrays are [coarse channel].
struct NoiseModel {
    using Spectrum = std::array<float, most_coarse_channels>;

    float variance = 1;  ///< of a typical coarse channel, once the spectra are out
    int spectra = 0;
    Spectrum scale;   ///< 1 / the standard deviation of its difference from its neighbours
    Spectrum weight;  ///< the typical variance over its own; at most 1
    struct {
        Spectrum probe;  ///< its product with a sample gives the amplitude,
        Spectrum shape;  ///< and this times the amplitude is taken out
    } loud[most_spectra];
};

/// One stretch of one level. All views begin at its first sample, and `samples` is whole tiles.
struct Cleaning {
    CoarseLayout layout;
    int samples = 0;
    bool limits = true;         ///< without, nothing is limited or taken off
    Rows in{}, out{};           ///< [row]; `out` is for the trigger
    Rows lasting{};             ///< [coarse channel]: the offset that the loud spectra give
    Rows weights{};             ///< [coarse channel]: for measuring
    Rows baselines{};           ///< [slice]: the rest of the offset
    RowsOf<float> variances{};  ///< [part][tile]: of one row of `out`, as a share of white noise
    int parts = 0;

    const NoiseModel* models = nullptr;  ///< [slots], one for each window of time in turn
    int slots = 1, window_bits = 0;
    int phase = 0;  ///< samples from the start of a window whose model is in slot 0

    std::byte* scratch = nullptr;

    /// Tables in the scratch. Each is [row][tile of the stretch and its reach].
    enum Floats : std::uint8_t { level, filled, float_tables };
    enum Shorts : std::uint8_t { live, measuring, trigger, offset, short_tables };
    enum Sliced : std::uint8_t {
        amplitude,
        sum,
        total,
        broad_measuring,
        broad_trigger,
        baseline,
        figures,
        slice_tables
    };

    [[nodiscard]] constexpr int width() const { return samples + 2 * cleaning_reach; }
    /// Rows of the tables are not a power of two apart, which a CPU's cache would hold few of.
    [[nodiscard]] constexpr int stride() const { return width() + vector_samples; }
    [[nodiscard]] constexpr int first_tile() const { return -cleaning_reach / tile_samples; }
    [[nodiscard]] constexpr int tiles() const { return samples / tile_samples; }
    [[nodiscard]] constexpr std::int64_t scratch_bytes() const {
        return bytes_before_slices() + std::int64_t{4} * slice_tables * most_slices * stride();
    }

    /// A part of the stretch.
    [[nodiscard]] Cleaning from(int first, int count) const {
        Cleaning part = *this;
        for (Rows* rows : {&part.in, &part.out, &part.lasting, &part.weights, &part.baselines})
            *rows = rows->from(first);
        part.variances = variances.from(first / tile_samples);
        part.phase += first;
        part.samples = count;
        return part;
    }

    [[nodiscard]] HD_BOTH float* at(Floats table, int channel, int tile) const {
        return reinterpret_cast<float*>(scratch) + place(table * layout.channels() + channel, tile);
    }
    [[nodiscard]] HD_BOTH std::int16_t* at(Shorts table, int channel, int tile) const {
        return reinterpret_cast<std::int16_t*>(scratch) +
               place((2 * float_tables + table) * layout.channels() + channel, tile);
    }
    [[nodiscard]] HD_BOTH float* at(Sliced table, int slice, int tile) const {
        return reinterpret_cast<float*>(scratch + bytes_before_slices()) + place(table * most_slices + slice, tile);
    }
    template <class Table>
    [[nodiscard]] HD_BOTH Tile load(Table table, int row, int tile) const {
        return load_tile(at(table, row, tile));
    }
    template <class Table>
    HD_BOTH void store(Table table, int row, int tile, const Tile& values) const {
        store_tile(at(table, row, tile), values);
    }
    [[nodiscard]] HD_BOTH const NoiseModel& model(int tile) const {
        return models[((phase + tile * tile_samples) >> window_bits) % slots];
    }

private:
    [[nodiscard]] constexpr std::int64_t place(int row, int tile) const {
        return std::int64_t{row} * stride() + cleaning_reach + std::int64_t{tile} * tile_samples;
    }
    [[nodiscard]] constexpr std::int64_t bytes_before_slices() const {
        return std::int64_t{4 * float_tables + 2 * short_tables} * layout.channels() * stride();
    }
};

/// What Cleaning::figures holds for a slice and a tile.
enum SliceFigure : std::uint8_t { expected_variance, measured_variance, mean_level };

/// The mean of a coarse channel's live rows, in units of the noise that it has when all are live.
HD_BOTH float coarse_level(const CoarseLayout& layout, float sum, float live) {
    return sum / (greater(live, 1.0F) * layout.unit());
}

/// The first of the nine coarse channels around a slice.
constexpr int first_neighbour(const CoarseLayout& layout, int slice) {
    const int first = (layout.first_of(slice) + layout.first_of(slice + 1)) / 2 - 4;
    return first < 0 ? 0 : first > layout.channels() - 9 ? layout.channels() - 9 : first;
}

/// Stands in a median for the next value that is missing. High and low alternate, so the median is that of the rest.
inline constexpr float missing_value = 1e30F;

/// The median of `level(j)` over those j below 9 for which `live(j)` is not 0.
template <class T, class Level, class Live>
HD_BOTH T median_of_live(Level level, Live live) {
    const T zero = filled_with<T>(0);
    const T missing = filled_with<T>(missing_value);
    std::array<T, 9> values;  // written next
    T stand_in = missing;
    HD_UNROLL
    for (int j = 0; j < 9; ++j) {
        const T count = live(j);
        values[j] = if_above(count, zero, level(j), stand_in);
        stand_in = if_above(count, zero, stand_in, zero - stand_in);
    }
    sort_nine(values);
    return if_above(missing, greater(values[4], zero - values[4]), values[4], zero);
}

/// The squared S/N of each aligned run of `Size` samples of unit noise.
template <int Size>
HD_BOTH Tile power_of(const Tile& tile) {
    const Tile sums = sums_of<Size>(tile);
    return sums * sums * (1.0F / Size);
}

/// For each sample, the highest power of any run that holds it.
HD_BOTH Tile loudest(const Tile& tile) {
    return greater(greater(power_of<1>(tile), power_of<2>(tile)), greater(power_of<4>(tile), power_of<8>(tile)));
}

/// The factors that limit a tile of unit noise: first each sample, then each pair, and so on to the whole tile.
/// A sum above `sigmas` is clipped to that; or with `erase`, weighed as noise of its own size would be.
template <int Size = tile_samples>
HD_BOTH Tile limiting_factors(const Tile& tile, float sigmas, bool erase) {
    Tile factors = all(1);
    if constexpr (Size > 1) factors = limiting_factors<Size / 2>(tile, sigmas, erase);
    const Tile power = power_of<Size>(tile * factors);
    const Tile share = all(1) / greater(power, all(1));
    return if_above(power, all(square(sigmas)), factors * (erase ? share : root(share) * sigmas), factors);
}

HD_BOTH void limit_narrow(const Cleaning& job, int slice, int tile) {
    const CoarseLayout& layout = job.layout;
    const NoiseModel& model = job.model(tile);
    const bool limits = job.limits && layout.tells_narrow();
    const int neighbour = limits ? first_neighbour(layout, slice) : 0;
    const Tile around =
        limits ? median_of_live<Tile>([&](int j) HD_INLINE { return job.load(Cleaning::level, neighbour + j, tile); },
                                      [&](int j) HD_INLINE { return job.load(Cleaning::live, neighbour + j, tile); })
               : all(0);
    const float to_share = 1 / static_cast<float>(layout.per);
    Tile expected = all(0);
    Tile measured = expected;
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        const Tile live = job.load(Cleaning::live, c, tile) * to_share;
        const Tile excess = job.load(Cleaning::level, c, tile) - around;
        // (1 + live) / 2 is near enough to its root, as few channels are only partly live.
        Tile snr = if_above(live, all(0), excess * (live + all(1)) * (model.scale[c] / 2), all(0));
        Tile kept = if_above(live, all(0), all(1), all(0));
        Tile clipped = kept;
        if (limits && highest_of(loudest(snr)) > square(loud_sigmas)) [[unlikely]] {
            kept = kept * limiting_factors(snr, loud_sigmas, true);
            clipped = clipped * limiting_factors(snr, loud_sigmas, false);
            snr = snr * clipped;
        }
        job.store(Cleaning::filled, c, tile, around + excess * kept);
        job.store(Cleaning::measuring, c, tile, kept * (full_weight * model.weight[c]));
        job.store(Cleaning::trigger, c, tile, clipped * (full_weight * model.weight[c]));
        expected = expected + live * model.weight[c];
        measured = measured + snr * snr * model.weight[c];
    }
    job.store(Cleaning::total, slice, tile, expected);
    job.at(Cleaning::figures, slice, tile)[expected_variance] = sum_of(expected);
    job.at(Cleaning::figures, slice, tile)[measured_variance] = limits ? sum_of(measured) : 0;
}

/// The amplitudes of the model's loud spectra.
HD_BOTH void find_amplitudes(const Cleaning& job, int spectrum, int tile) {
    const NoiseModel& model = job.model(tile);
    if (spectrum >= model.spectra) return;
    std::array<Tile, 2> sums{all(0), all(0)};
    for (int c = 0, channels = job.layout.channels(); c < channels; c += 2) {
        const auto& probe = model.loud[spectrum].probe;
        sums[0] = sums[0] + job.load(Cleaning::filled, c, tile) * probe[c];
        if (c + 1 < channels) sums[1] = sums[1] + job.load(Cleaning::filled, c + 1, tile) * probe[c + 1];
    }
    job.store(Cleaning::amplitude, spectrum, tile, sums[0] + sums[1]);
}

HD_BOTH void project(const Cleaning& job, int slice, int tile) {
    const CoarseLayout& layout = job.layout;
    const NoiseModel& model = job.model(tile);
    const float to_offset = layout.unit() * (1 << offset_bits);
    const float to_share = 1 / static_cast<float>(layout.per);
    const Tile most = all(most_offset / to_offset);
    Tile sum = all(0);
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        Tile offset = all(0);
        for (int j = 0; j < model.spectra; ++j) {
            offset = offset + job.load(Cleaning::amplitude, j, tile) * model.loud[j].shape[c];
        }
        // What does not fit the table stays in the data, where limit_broad finds it.
        offset = lesser(greater(offset, most * -1.0F), most);
        job.store(Cleaning::offset, c, tile, offset * to_offset);
        sum = sum + (job.load(Cleaning::filled, c, tile) - offset) * job.load(Cleaning::live, c, tile) *
                        (model.weight[c] * to_share);
    }
    job.store(Cleaning::sum, slice, tile, sum);
    float* figures = job.at(Cleaning::figures, slice, tile);
    // The highest and the lowest pair of samples are left out, so that an impulse does not move the level.
    const Tile totals = sums_of<2>(job.load(Cleaning::total, slice, tile));
    const Tile mean = all(sum_of(sum) / greater(figures[expected_variance], 1e-9F));
    const Tile pairs = if_above(totals, all(0), sums_of<2>(sum) / greater(totals, all(1e-9F)), mean);
    figures[mean_level] = (sum_of(pairs) / 2 - highest_of(pairs) + highest_of(pairs * -1.0F)) / 2;
}

/// Sets each slice's baseline: the running medians of the band, its quarters and its slices, where these are real.
HD_BOTH void find_baselines(const Cleaning& job, int tile) {
    const int slices = job.layout.slices();
    std::array<float, most_slices> medians{};
    std::array<float, most_slices> weights{};
    for (int s = 0; job.limits && s < slices; ++s) {
        std::array<float, 9> values{missing_value, -missing_value, missing_value, -missing_value};
        float stand_in = missing_value;
        HD_UNROLL
        for (int j = 0; j < baseline_tiles; ++j) {
            const float* figures = job.at(Cleaning::figures, s, tile + j - baseline_tiles / 2);
            values[4 + j] = figures[expected_variance] > 0 ? figures[mean_level] : stand_in;
            stand_in = figures[expected_variance] > 0 ? stand_in : -stand_in;
        }
        sort_nine(values);
        weights[s] = job.at(Cleaning::figures, s, tile)[expected_variance] / tile_samples;
        medians[s] = weights[s] > 0 ? values[4] : 0;
    }
    constexpr float median_variance = 1.7F / (baseline_tiles * tile_samples);
    const float limit = most_offset / (job.layout.unit() * (1 << offset_bits));
    std::array<float, most_slices> baselines{};
    for (int size = most_slices; size > 0; size /= 4) {
        for (int first = 0; first < slices; first += size) {
            float sum = 0;
            float weight = 0;
            for (int s = first; s < first + size; ++s) {
                sum += weights[s] * (medians[s] - baselines[s]);
                weight += weights[s];
            }
            if (sum * sum <= square(real_sigmas) * median_variance * job.model(tile).variance * weight) continue;
            for (int s = first; s < first + size; ++s) baselines[s] += sum / weight;
        }
    }
    for (int s = 0; s < slices; ++s) *job.at(Cleaning::baseline, s, tile) = bounded(baselines[s], -limit, limit);
}

/// Limits each slice, then each pair of slices, and so on to the whole band. Sets the factors in `table`, and returns
/// whether any was loud.
HD_BOTH bool limit_slices(const Cleaning& job, int tile, Cleaning::Sliced table, float sigmas, bool erase) {
    const int slices = job.layout.slices();
    const float variance = job.model(tile).variance;
    std::array<Tile, most_slices> sums;  // as many are written as are read
    std::array<Tile, most_slices> totals;
    for (int s = 0; s < slices; ++s) {
        totals[s] = job.load(Cleaning::total, s, tile);
        sums[s] = job.load(Cleaning::sum, s, tile) - totals[s] * *job.at(Cleaning::baseline, s, tile);
        job.store(table, s, tile, all(1));
    }
    bool any = false;
    for (int size = 1; job.limits && size < 2 * slices; size *= 2) {
        for (int first = 0; first < slices; first += size) {
            if (const int other = first + size / 2; size > 1 && other < slices) {
                sums[first] = sums[first] + sums[other];
                totals[first] = totals[first] + totals[other];
            }
            const Tile snr = sums[first] / root(greater(totals[first] * variance, all(1e-9F)));
            if (highest_of(loudest(snr)) <= square(sigmas)) continue;
            any = true;
            const Tile factors = limiting_factors(snr, sigmas, erase);
            sums[first] = sums[first] * factors;
            for (int s = first; s < lesser(first + size, slices); ++s) {
                job.store(table, s, tile, job.load(table, s, tile) * factors);
            }
        }
    }
    return any;
}

/// The variance of a part is what its masks, weights and model lead to expect, unless it is measured to be more.
HD_BOTH void find_variances(const Cleaning& job, int tile) {
    const CoarseLayout& layout = job.layout;
    const int slices = layout.slices();
    for (int part = 0; part < job.parts; ++part) {
        const int first = part * slices / job.parts;
        const int end = (part + 1) * slices / job.parts;
        float expected = 0;
        float measured = 0;
        for (int s = first; s < end; ++s) {
            expected += job.at(Cleaning::figures, s, tile)[expected_variance];
            measured += job.at(Cleaning::figures, s, tile)[measured_variance];
        }
        const int rows = lesser(layout.first_of(end) * layout.per, layout.rows) - layout.first_of(first) * layout.per;
        const float sum = measured > expected + loud_sigmas * std::sqrt(2 * expected) ? measured : expected;
        job.variances.at(part, tile) =
            job.model(tile).variance * sum * static_cast<float>(layout.per) / static_cast<float>(rows * tile_samples);
    }
}

HD_BOTH void limit_broad(const Cleaning& job, int tile) {
    find_baselines(job, tile);
    if (limit_slices(job, tile, Cleaning::broad_measuring, loud_sigmas, true)) {
        limit_slices(job, tile, Cleaning::broad_trigger, broad_clip_sigmas, false);
    } else {
        for (int s = 0; s < job.layout.slices(); ++s) job.store(Cleaning::broad_trigger, s, tile, all(1));
    }
    find_variances(job, tile);
}

/// Writes the tables for measuring, and leaves the trigger's whole offset and weight in the scratch.
HD_BOTH void finish_tables(const Cleaning& job, int slice, int tile) {
    const CoarseLayout& layout = job.layout;
    const int sample = tile * tile_samples;
    const Tile baseline = all(*job.at(Cleaning::baseline, slice, tile) * layout.unit() * (1 << offset_bits));
    const Tile measuring = job.load(Cleaning::broad_measuring, slice, tile);
    const Tile trigger = job.load(Cleaning::broad_trigger, slice, tile);
    const int at = job.weights.place(sample);
    store_tile(job.baselines.row(slice) + at, baseline);
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        const auto offset = load_aligned<Counts>(job.at(Cleaning::offset, c, tile));
        store_aligned(job.lasting.row(c) + at, offset);
        store_tile(job.weights.row(c) + at, job.load(Cleaning::measuring, c, tile) * measuring);
        job.store(Cleaning::offset, c, tile, to_tile(offset) + baseline);
        job.store(Cleaning::trigger, c, tile, job.load(Cleaning::trigger, c, tile) * trigger);
    }
}

/// Neighbouring rows round an offset differently, so that their sum loses it to a small part of a count.
constexpr int offset_dither(int row) { return (row & 1) << 2 | (row & 2) | (row & 4) >> 2; }

/// A sample of Cleaning::out.
HD_BOTH int cleaned(int count, int offset, int weight, int row) {
    return count == 0 ? 0 : apply_gain(count - (saturate(offset + offset_dither(row)) >> offset_bits), weight);
}

/// Probes of a level's noise, from which its model is learnt. A probe is the difference of two neighbouring tiles plus
/// that of two pairs of samples, so it responds to what varies as fast as the level's pulses do, and not to a level.
struct Probing {
    static constexpr int span = 2 * tile_samples;
    /// Probes come in runs of this many, a tile apart, which spares reading the rows in many places.
    static constexpr int run = 8;
    struct Value {
        float level;  ///< as coarse_level() gives it
        float live;   ///< the share of the samples that had data
    };

    CoarseLayout layout;
    Rows in;          ///< from the start of a run
    int spacing = 0;  ///< samples from run to run
    int first = 0, count = 0;
    int out = 0;  ///< the place of its first probe among all, each of which is [coarse channel]

    [[nodiscard]] static constexpr std::int64_t start(std::int64_t probe, int spacing) {
        return probe / run * spacing + probe % run * tile_samples;
    }
    /// Sums of some rows, and the number of them that have data.
    struct Sums {
        Tile counts = all(0), live = all(0);

        HD_BOTH void add(const std::int16_t* at) {
            const Tile tile = load_tile(at);
            counts = counts + tile;
            live = live + lesser(tile * tile, all(1));
        }
    };
    [[nodiscard]] HD_BOTH Value value(const Sums& early, const Sums& late) const {
        constexpr float norm = 5.656854F;  // of the taps
        const float live = sum_of(early.live + late.live) / span;
        const float sum = sum_of(early.counts * Tile{1, 1, 3, 3, -1, -1, 1, 1} - late.counts);
        return {coarse_level(layout, sum / norm, live), live / static_cast<float>(layout.per)};
    }
};

}  // namespace hd::kernels
