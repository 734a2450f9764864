// Cleaning one level of the pyramid. The channels themselves are never changed. Cleaning makes tables, for each coarse
// channel and sample, of what to subtract and what to weigh by:
//
//     cleaned[row][i] = (in[row][i] - offset[coarse channel of row][i]) * weight[coarse channel of row][i]
//
// 1. limit_narrow: a coarse channel that is loud beside its neighbours is limited.
// 2. project: the spectra along which the noise has lately been loud (NoiseModel) are taken out.
// 3. limit_broad: a level or a rise in the noise that outlasts any pulse of this scale is taken off, and loud parts
//    of the band are limited.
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
/// Each of the two parts of an offset is at most this, so that their sum fits, with its dither.
inline constexpr float most_offset = 16376;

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

/// The tables for measuring are delay lines in pairs: these two for each coarse channel, and then the rest of the
/// offset for each slice.
enum MeasuringRow : std::uint8_t {
    lasting_row,  ///< the offset that the loud spectra give
    weight_row,
};
constexpr int baseline_row(const CoarseLayout& layout, int slice) { return 2 * layout.channels() + slice; }
constexpr int measuring_rows(const CoarseLayout& layout) { return baseline_row(layout, layout.slices()); }

/// One stretch of one level. All views begin at its first sample, and `samples` is whole tiles.
struct Cleaning {
    CoarseLayout layout;
    int samples = 0;
    int come = std::numeric_limits<int>::max();  ///< the samples from this on count as blank, whatever `in` holds
    bool limits = true;                          ///< without, nothing is limited or taken off
    DelayLines in{};                             ///< a group for each coarse channel
    DelayLines tables{};                         ///< for measuring
    Rows trigger{};             ///< [coarse channel][2]: the whole offset, and the weight, for the trigger
    RowsOf<float> variances{};  ///< [part][tile]: of one cleaned row, as a share of white noise
    int parts = 0;

    const NoiseModel* models = nullptr;  ///< [slots], one for each window of time in turn
    int slots = 1, window_bits = 0;
    int phase = 0;  ///< samples from the start of a window whose model is in slot 0

    std::byte* scratch = nullptr;  ///< the backend sets it

    /// Tables in the scratch. Each is [row][tile of the stretch and its reach].
    enum Floats : std::uint8_t { level, filled, float_tables };
    enum Shorts : std::uint8_t { live, measuring, clipping, offset, short_tables };
    enum Sliced : std::uint8_t { amplitude, sum, total, broad_measuring, broad_trigger, figures, slice_tables };

    [[nodiscard]] constexpr int width() const { return samples + 2 * cleaning_reach; }
    /// Rows of the tables are not a power of two apart, which a CPU's cache would hold few of.
    [[nodiscard]] constexpr int stride() const { return width() + vector_samples; }
    [[nodiscard]] constexpr int first_tile() const { return -cleaning_reach / tile_samples; }
    [[nodiscard]] constexpr int tiles() const { return samples / tile_samples; }
    [[nodiscard]] constexpr std::int64_t scratch_bytes() const {
        return round_up<std::int64_t>(bytes_before_slices() + std::int64_t{4} * slice_tables * most_slices * stride(),
                                      256);
    }

    /// A part of the stretch.
    [[nodiscard]] Cleaning from(int first, int count) const {
        Cleaning part = *this;
        part.in = in.from(first);
        part.tables = tables.from(first);
        part.trigger = trigger.from(first);
        part.variances = variances.from(first / tile_samples);
        part.phase += first;
        part.samples = count;
        part.come -= first;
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

/// What Cleaning::figures holds for a slice and a tile. quiet_cells is the sum of 1 - snr^2 where that is positive.
enum SliceFigure : std::uint8_t { expected_variance, quiet_cells, mean_level, noise_ratio, slice_level };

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
/// A sum above `sigmas` is clipped to that; or with `erase`, weighed down so far that the louder it is, the less
/// it counts.
template <int Size = tile_samples>
HD_BOTH Tile limiting_factors(const Tile& tile, float sigmas, bool erase) {
    Tile factors = all(1);
    if constexpr (Size > 1) factors = limiting_factors<Size / 2>(tile, sigmas, erase);
    const Tile power = power_of<Size>(tile * factors);
    const Tile share = all(1) / greater(power, all(1));
    return if_above(power, all(square(sigmas)),
                    factors * (erase ? share * share * square(sigmas) : root(share) * sigmas), factors);
}

/// Where the trigger clips a coarse channel. With few of them it is higher, so that a bright burst in four still
/// triggers.
HD_BOTH float narrow_clip_sigmas(const CoarseLayout& layout) {
    return loud_sigmas *
           std::sqrt(greater(2.0F * least_coarse_for_narrow / static_cast<float>(layout.channels()), 1.0F));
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
    Tile quiet = expected;
    for (int c = layout.first_of(slice), end = layout.first_of(slice + 1); c < end; ++c) {
        const Tile live = job.load(Cleaning::live, c, tile) * to_share;
        const Tile excess = job.load(Cleaning::level, c, tile) - around;
        // (1 + live) / 2 is near enough to its root, as few channels are only partly live.
        const Tile snr = if_above(live, all(0), excess * (live + all(1)) * (model.scale[c] / 2), all(0));
        Tile kept = if_above(live, all(0), all(1), all(0));
        Tile clipped = kept;
        quiet = quiet + greater(all(1) - snr * snr, all(0)) * live * model.weight[c];
        if (limits && highest_of(loudest(snr)) > square(loud_sigmas)) [[unlikely]] {
            kept = kept * limiting_factors(snr, loud_sigmas, true);
            clipped = clipped * limiting_factors(snr, narrow_clip_sigmas(layout), false);
        }
        job.store(Cleaning::filled, c, tile, around + excess * kept);
        job.store(Cleaning::measuring, c, tile, kept * (full_weight * model.weight[c]));
        job.store(Cleaning::clipping, c, tile, clipped * (full_weight * model.weight[c]));
        expected = expected + live * model.weight[c];
    }
    job.store(Cleaning::total, slice, tile, expected);
    job.at(Cleaning::figures, slice, tile)[expected_variance] = sum_of(expected);
    job.at(Cleaning::figures, slice, tile)[quiet_cells] = sum_of(quiet);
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

/// The median of `value(figures)` over the tiles around one, of those in which slice `s` has data.
template <class Value>
HD_BOTH float running_median(const Cleaning& job, int s, int tile, Value value) {
    static_assert(baseline_tiles == 5);
    std::array<float, baseline_tiles> v;  // written next
    float stand_in = missing_value;
    HD_UNROLL
    for (int j = 0; j < baseline_tiles; ++j) {
        const bool live = job.at(Cleaning::figures, s, tile + j - baseline_tiles / 2)[expected_variance] > 0;
        v[j] = live ? value(tile + j - baseline_tiles / 2) : stand_in;
        stand_in = live ? stand_in : -stand_in;
    }
    const float low = greater(lesser(v[0], v[1]), lesser(v[2], v[3]));
    const float high = lesser(greater(v[0], v[1]), greater(v[2], v[3]));
    return greater(lesser(low, high), lesser(greater(low, high), v[4]));
}

/// Sets each slice's noise_ratio: by how much its quarter of the band is noisier than the model has it, if that is
/// real. So the weights follow a step in gain at once. The few channels that a sweep lights at a time hardly count.
HD_BOTH void find_noise_ratios(const Cleaning& job, int tile) {
    constexpr int quarter = most_slices / 4;
    constexpr float quiet_noise =
        0.43F;  // its mean falls as 1 / sigma, once the channel that is the median is left out
    for (int first = 0; first < job.layout.slices(); first += quarter) {
        // Of its second quietest slice, since narrow interference may fill two.
        const auto sigma_at = [&](int at) HD_INLINE {
            float best = 0.01F;
            float second = best;
            for (int s = first; s < first + quarter; ++s) {
                const float* figures = job.at(Cleaning::figures, s, at);
                const float cells = figures[expected_variance];
                const float quiet = cells >= tile_samples ? figures[quiet_cells] / cells - 1.0F / 9 : quiet_noise;
                second = greater(second, lesser(best, quiet));
                best = greater(best, quiet);
            }
            return quiet_noise / second;
        };
        float ratio = 1;
        if (job.limits && job.layout.tells_narrow()) {
            const float sigma = running_median(job, first, tile, sigma_at);
            const auto cells = static_cast<float>(job.layout.channels() * tile_samples * baseline_tiles) / 8;
            if (sigma > 1 && sigma < missing_value && square(sigma - 1) * cells > square(loud_sigmas))
                ratio = square(sigma);
        }
        for (int s = first; s < lesser(first + quarter, job.layout.slices()); ++s) {
            job.at(Cleaning::figures, s, tile)[noise_ratio] = ratio;
        }
    }
}

/// Sets each slice's baseline: the running medians of the band, its quarters and its slices, where these are real.
HD_BOTH void find_baselines(const Cleaning& job, int tile) {
    const int slices = job.layout.slices();
    std::array<float, most_slices> medians{};
    std::array<float, most_slices> weights{};
    for (int s = 0; job.limits && s < slices; ++s) {
        const float* figures = job.at(Cleaning::figures, s, tile);
        weights[s] = figures[expected_variance] / (tile_samples * figures[noise_ratio]);
        const auto level = [&](int at) HD_INLINE { return job.at(Cleaning::figures, s, at)[mean_level]; };
        medians[s] = weights[s] > 0 ? running_median(job, s, tile, level) : 0;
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
    for (int s = 0; s < slices; ++s)
        job.at(Cleaning::figures, s, tile)[slice_level] = bounded(baselines[s], -limit, limit);
}

/// Limits each slice, then each pair of slices, and so on to the whole band. Sets the factors in `table`, and returns
/// whether any was loud.
HD_BOTH bool limit_slices(const Cleaning& job, int tile, Cleaning::Sliced table, float sigmas, bool erase) {
    const int slices = job.layout.slices();
    const float variance = job.model(tile).variance;
    std::array<Tile, most_slices> sums;  // as many are written as are read
    std::array<Tile, most_slices> totals;
    for (int s = 0; s < slices; ++s) {
        const float* figures = job.at(Cleaning::figures, s, tile);
        const float weight = 1 / figures[noise_ratio];
        totals[s] = job.load(Cleaning::total, s, tile) * weight;
        sums[s] = job.load(Cleaning::sum, s, tile) * weight - totals[s] * figures[slice_level];
        job.store(table, s, tile, all(erase ? weight : std::sqrt(weight)));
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

/// The variance of a part is what its masks, weights and model lead to expect.
HD_BOTH void find_variances(const Cleaning& job, int tile) {
    const CoarseLayout& layout = job.layout;
    const int slices = layout.slices();
    for (int part = 0; part < job.parts; ++part) {
        const int first = part * slices / job.parts;
        const int end = (part + 1) * slices / job.parts;
        float expected = 0;
        for (int s = first; s < end; ++s) expected += job.at(Cleaning::figures, s, tile)[expected_variance];
        const int rows = lesser(layout.first_of(end) * layout.per, layout.rows) - layout.first_of(first) * layout.per;
        job.variances.at(part, tile) = job.model(tile).variance * expected * static_cast<float>(layout.per) /
                                       static_cast<float>(rows * tile_samples);
    }
}

HD_BOTH void limit_broad(const Cleaning& job, int tile) {
    find_noise_ratios(job, tile);
    find_baselines(job, tile);
    if (limit_slices(job, tile, Cleaning::broad_measuring, loud_sigmas, true)) {
        limit_slices(job, tile, Cleaning::broad_trigger, broad_clip_sigmas, false);
    } else {
        for (int s = 0; s < job.layout.slices(); ++s) {
            job.store(Cleaning::broad_trigger, s, tile,
                      all(std::sqrt(1 / job.at(Cleaning::figures, s, tile)[noise_ratio])));
        }
    }
    find_variances(job, tile);
}

/// Writes a tile of the tables of coarse channel `c`, whose group in job.tables is `group`.
HD_BOTH void finish_tables(const Cleaning& job, const Rows& group, int c, int tile) {
    const int slice = job.layout.slice_of(c);
    const float* figures = job.at(Cleaning::figures, slice, tile);
    const Tile baseline = all(figures[slice_level] * (job.layout.unit() * (1 << offset_bits)));
    const auto offset = load_counts(job.at(Cleaning::offset, c, tile));
    const auto weight = [&](Cleaning::Shorts narrow, Cleaning::Sliced broad)
                            HD_INLINE { return rounded(job.load(narrow, c, tile) * job.load(broad, slice, tile)); };
    const int i = tile * tile_samples;
    store_counts(&job.trigger.at(2 * c, i), rounded(to_tile(offset) + baseline));
    store_counts(&job.trigger.at(2 * c + 1, i), weight(Cleaning::clipping, Cleaning::broad_trigger));
    store_counts(&group.at(lasting_row, i), offset);
    store_counts(&group.at(weight_row, i), weight(Cleaning::measuring, Cleaning::broad_measuring));
    if (c == job.layout.first_of(slice))
        store_tile(&job.tables.row(baseline_row(job.layout, slice)).at(0, i), baseline);
}

/// Neighbouring rows round an offset differently, so that their sum loses it to a small part of a count.
constexpr int offset_dither(int row) { return (row & 1) << 2 | (row & 2) | (row & 4) >> 2; }

/// A sample of a channel, as the trigger gets it.
HD_BOTH int cleaned(int count, int offset, int weight, int row) {
    const int left = count - ((offset + offset_dither(row)) >> offset_bits);
    return count == 0 ? 0 : bounded((left * weight + 16384) >> 15, -most_count, int{most_count});
}

}  // namespace hd::kernels
