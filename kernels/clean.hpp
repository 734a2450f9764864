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
#include "kernels/tile.hpp"
#include "kernels/tree.hpp"

namespace hd::kernels {

/// Sigmas from which a sum is loud. Noise is so once in 16,000 times, which costs about a thousandth of the data.
inline constexpr float loud_sigmas = 4;
/// The trigger clips a part of the band only here, well above any hit's threshold, so that all such events are judged.
inline constexpr float broad_clip_sigmas = 2 * loud_sigmas;
/// Sigmas from which an estimated offset or excess is taken as real. Acting on mere noise would add to it.
inline constexpr float real_sigmas = 3;
/// A baseline is the median of this many tiles, so a pulse of one tile, which may straddle two, cannot move it.
inline constexpr int baseline_tiles = 5;
/// The loud spectra that a model can hold. Further ones, if they are narrow, lower their channels' weights.
inline constexpr int most_spectra = 8;

/// Samples on either side of its output that cleaning reads.
inline constexpr int cleaning_reach = baseline_tiles / 2 * tile_samples;
/// Offsets are kept in counts / 2^offset_bits, and weights in 1 / full_weight.
inline constexpr int offset_bits = 3;
inline constexpr float full_weight = 32767;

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
    enum Sliced : std::uint8_t { sum, total, broad_measuring, broad_trigger, baseline, figures, slice_tables };

    [[nodiscard]] constexpr int width() const { return samples + 2 * cleaning_reach; }
    [[nodiscard]] constexpr int first_tile() const { return -cleaning_reach / tile_samples; }
    [[nodiscard]] constexpr int tiles() const { return samples / tile_samples; }
    [[nodiscard]] constexpr std::int64_t scratch_bytes() const {
        return bytes_before_slices() + std::int64_t{4} * slice_tables * most_slices * width();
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
        return Tile::load(at(table, row, tile));
    }
    [[nodiscard]] HD_BOTH const NoiseModel& model(int tile) const {
        return models[((phase + tile * tile_samples) >> window_bits) % slots];
    }

private:
    [[nodiscard]] constexpr std::int64_t place(int row, int tile) const {
        return std::int64_t{row} * width() + cleaning_reach + std::int64_t{tile} * tile_samples;
    }
    [[nodiscard]] constexpr std::int64_t bytes_before_slices() const {
        return std::int64_t{4 * float_tables + 2 * short_tables} * layout.channels() * width();
    }
};

/// What Cleaning::figures holds for a slice and a tile.
enum SliceFigure : std::uint8_t { expected_variance, measured_variance, mean_level, mean_weight };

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
template <class Level, class Live>
HD_BOTH Tile median_of_live(Level level, Live live) {
    std::array<Tile, 9> values;  // written next
    Tile stand_in = Tile::all(missing_value);
    HD_UNROLL
    for (int j = 0; j < 9; ++j) {
        const Tile value = level(j);
        const Tile count = live(j);
        values[j] = Tile::of([&](int i) { return count[i] > 0 ? value[i] : stand_in[i]; });
        stand_in = Tile::of([&](int i) { return count[i] > 0 ? stand_in[i] : -stand_in[i]; });
    }
    sort_nine(values);
    return Tile::of([&](int i) { return std::abs(values[4][i]) < missing_value ? values[4][i] : 0; });
}

/// The factors that limit a tile of unit noise: first each sample, then each pair, and so on to the whole tile.
/// A sum above `sigmas` is clipped to that; or with `erase`, weighed as noise of its own size would be.
HD_BOTH Tile limiting_factors(const Tile& tile, float sigmas, bool erase) {
    Tile factors = Tile::all(1);
    HD_UNROLL
    for (int size = 1; size <= tile_samples; size *= 2) {
        HD_UNROLL
        for (int first = 0; first < tile_samples; first += size) {
            float sum = 0;
            for (int i = first; i < first + size; ++i) sum += factors[i] * tile[i];
            const float power = sum * sum / static_cast<float>(size);
            if (power <= sigmas * sigmas) continue;
            const float factor = erase ? 1 / power : sigmas / std::sqrt(power);
            for (int i = first; i < first + size; ++i) factors.values[i] *= factor;
        }
    }
    return factors;
}

/// False if no sum in the tile can be above `sigmas`, as is nearly always so.
HD_BOTH bool may_exceed(const Tile& tile, float sigmas) { return (tile * tile).sum() > sigmas * sigmas; }

HD_BOTH void limit_narrow(const Cleaning& job, int slice, int tile) {
    const CoarseLayout& layout = job.layout;
    const NoiseModel& model = job.model(tile);
    const bool limits = job.limits && layout.tells_narrow();
    const int neighbour = limits ? first_neighbour(layout, slice) : 0;
    const Tile around =
        limits ? median_of_live([&](int j) HD_INLINE { return job.load(Cleaning::level, neighbour + j, tile); },
                                [&](int j) HD_INLINE { return job.load(Cleaning::live, neighbour + j, tile); })
               : Tile::all(0);
    Tile expected = Tile::all(0);
    Tile measured = expected;
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        const Tile live = job.load(Cleaning::live, c, tile) * (1 / static_cast<float>(layout.per));
        const Tile excess = job.load(Cleaning::level, c, tile) - around;
        Tile snr = Tile::of([&](int i) { return excess[i] * std::sqrt(live[i]) * model.scale[c]; });
        Tile kept = Tile::of([&](int i) { return live[i] > 0 ? 1.0F : 0.0F; });
        Tile clipped = kept;
        if (limits && may_exceed(snr, loud_sigmas)) {
            kept = kept * limiting_factors(snr, loud_sigmas, true);
            clipped = clipped * limiting_factors(snr, loud_sigmas, false);
            snr = snr * clipped;
        }
        (around + excess * kept).store(job.at(Cleaning::filled, c, tile));
        (kept * (full_weight * model.weight[c])).store(job.at(Cleaning::measuring, c, tile));
        (clipped * (full_weight * model.weight[c])).store(job.at(Cleaning::trigger, c, tile));
        expected = expected + live * model.weight[c];
        measured = measured + snr * snr * model.weight[c];
    }
    expected.store(job.at(Cleaning::total, slice, tile));
    job.at(Cleaning::figures, slice, tile)[expected_variance] = expected.sum();
    job.at(Cleaning::figures, slice, tile)[measured_variance] = limits ? measured.sum() : 0;
}

HD_BOTH void project(const Cleaning& job, int tile) {
    const CoarseLayout& layout = job.layout;
    const NoiseModel& model = job.model(tile);
    const int channels = layout.channels();
    std::array<Tile, most_spectra> amplitudes;  // as many are written as are read
    for (int j = 0; j < model.spectra; ++j) {
        Tile sum = Tile::all(0);
        for (int c = 0; c < channels; ++c) sum = sum + job.load(Cleaning::filled, c, tile) * model.loud[j].probe[c];
        amplitudes[j] = sum;
    }
    const float to_offset = layout.unit() * (1 << offset_bits);
    for (int slice = 0; slice < layout.slices(); ++slice) {
        Tile sum = Tile::all(0);
        for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
            Tile offset = Tile::all(0);
            for (int j = 0; j < model.spectra; ++j) offset = offset + amplitudes[j] * model.loud[j].shape[c];
            // What does not fit the table stays in the data, where limit_broad finds it.
            offset = lesser(greater(offset, Tile::all(-32767 / to_offset)), Tile::all(32767 / to_offset));
            (offset * to_offset).store(job.at(Cleaning::offset, c, tile));
            sum = sum + (job.load(Cleaning::filled, c, tile) - offset) * job.load(Cleaning::live, c, tile) *
                            (model.weight[c] / static_cast<float>(layout.per));
        }
        sum.store(job.at(Cleaning::sum, slice, tile));
        float* figures = job.at(Cleaning::figures, slice, tile);
        figures[mean_weight] = figures[expected_variance] / tile_samples;
        figures[mean_level] = figures[mean_weight] > 0 ? sum.sum() / figures[expected_variance] : 0;
    }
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
            values[4 + j] = figures[mean_weight] > 0 ? figures[mean_level] : stand_in;
            stand_in = figures[mean_weight] > 0 ? stand_in : -stand_in;
        }
        sort_nine(values);
        weights[s] = job.at(Cleaning::figures, s, tile)[mean_weight];
        medians[s] = weights[s] > 0 ? values[4] : 0;
    }
    constexpr float median_variance = 1.5708F / (baseline_tiles * tile_samples);
    const float limit = 32767 / (job.layout.unit() * (1 << offset_bits));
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

/// Limits each slice, then each pair of slices, and so on to the whole band. Sets the factors in `table`.
HD_BOTH void limit_slices(const Cleaning& job, int tile, Cleaning::Sliced table, float sigmas, bool erase) {
    const int slices = job.layout.slices();
    const float variance = job.model(tile).variance;
    std::array<Tile, most_slices> sums;  // as many are written as are read
    std::array<Tile, most_slices> totals;
    for (int s = 0; s < slices; ++s) {
        totals[s] = job.load(Cleaning::total, s, tile);
        sums[s] = job.load(Cleaning::sum, s, tile) - totals[s] * *job.at(Cleaning::baseline, s, tile);
        Tile::all(1).store(job.at(table, s, tile));
    }
    for (int size = 1; job.limits && size < 2 * slices; size *= 2) {
        for (int first = 0; first < slices; first += size) {
            if (const int other = first + size / 2; size > 1 && other < slices) {
                sums[first] = sums[first] + sums[other];
                totals[first] = totals[first] + totals[other];
            }
            const Tile snr = Tile::of(
                [&](int i) { return sums[first][i] / std::sqrt(greater(variance * totals[first][i], 1e-9F)); });
            if (!may_exceed(snr, sigmas)) continue;
            const Tile factors = limiting_factors(snr, sigmas, erase);
            sums[first] = sums[first] * factors;
            for (int s = first; s < lesser(first + size, slices); ++s) {
                (job.load(table, s, tile) * factors).store(job.at(table, s, tile));
            }
        }
    }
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
    limit_slices(job, tile, Cleaning::broad_measuring, loud_sigmas, true);
    limit_slices(job, tile, Cleaning::broad_trigger, broad_clip_sigmas, false);
    find_variances(job, tile);
}

/// Writes the tables for measuring, and leaves the trigger's whole offset and weight in the scratch.
HD_BOTH void finish_tables(const Cleaning& job, int slice, int tile) {
    const CoarseLayout& layout = job.layout;
    const int sample = tile * tile_samples;
    const Tile baseline = Tile::all(*job.at(Cleaning::baseline, slice, tile) * layout.unit() * (1 << offset_bits));
    const Tile measuring = job.load(Cleaning::broad_measuring, slice, tile);
    const Tile trigger = job.load(Cleaning::broad_trigger, slice, tile);
    baseline.store(&job.baselines.at(slice, sample));
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        const Tile offset = job.load(Cleaning::offset, c, tile);
        offset.store(&job.lasting.at(c, sample));
        (job.load(Cleaning::measuring, c, tile) * measuring).store(&job.weights.at(c, sample));
        (offset + baseline).store(job.at(Cleaning::offset, c, tile));
        (job.load(Cleaning::trigger, c, tile) * trigger).store(job.at(Cleaning::trigger, c, tile));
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
        float live;   ///< the share of the rows that had data throughout
    };

    CoarseLayout layout;
    Rows in;          ///< from the start of a run
    int spacing = 0;  ///< samples from run to run
    int first = 0, count = 0;
    int out = 0;  ///< the place of its first probe among all, each of which is [coarse channel]

    [[nodiscard]] static constexpr std::int64_t start(std::int64_t probe, int spacing) {
        return probe / run * spacing + probe % run * tile_samples;
    }
    /// Adds one row's share of a probe to a sum and to a count of rows.
    HD_BOTH void add(int row, int probe, int& sum, int& live) const {
        const auto at = static_cast<int>(start(first + probe, spacing));
        const Counts early = counts_at(&in.at(row, at));
        const Counts late = counts_at(&in.at(row, at + tile_samples));
        constexpr std::array<int, tile_samples> taps{1, 1, 3, 3, -1, -1, 1, 1};
        int total = 0;
        int blank = 0;
        HD_LANES
        for (int i = 0; i < tile_samples; ++i) {
            total += taps[i] * early[i] - late[i];
            blank |= static_cast<int>(early[i] == 0) | static_cast<int>(late[i] == 0);
        }
        sum += blank != 0 ? 0 : total;
        live += 1 - blank;
    }
    [[nodiscard]] HD_BOTH Value value(int sum, int live) const {
        constexpr float norm = 5.656854F;  // of the taps
        return {coarse_level(layout, static_cast<float>(sum) / norm, static_cast<float>(live)),
                static_cast<float>(live) / static_cast<float>(layout.per)};
    }
};

}  // namespace hd::kernels
