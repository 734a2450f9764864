#pragma once

// Dedispersion by tables. The band is cut into up to eight parts. Within a part, a few stages each sum shifted rows of
// the stage before:
//     out[row][i] = gain * sum over the row's terms of in[term.row][i + term.offset]
// The first stage reads the channels, and cleans them as it does. The last writes the parts' delay lines. Stages
// between keep nothing: each of their rows is computed over just the stretch that its users need, which begins `lead`
// samples before the output and is `extra` samples longer. The last stage ends with a boxcar, which costs far less
// there than on every trial. The matched filter then only sums neighbouring parts in the same way, and keeps the peaks.
//
// Time is counted at the bottom of each band, so offsets into rings are never positive. All sums are integers.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/batches.hpp"
#include "kernels/delay_lines.hpp"

namespace hd::kernels {

inline constexpr int most_parts = 8;
inline constexpr int most_stages = 6;
/// No row holds more than this, or less than its negative, so a sum of most_terms fits 16 bits.
inline constexpr int most_count = 4095;
/// Cleaning clips even the brightest pulse to about this in a part, 32 sigma. So a GPU keeps cleaned parts in bytes.
inline constexpr int most_cleaned_part = 127;

struct Term {
    int row, offset;
};

inline constexpr int lead_samples = 16;

struct SumRow {
    int first_term;
    int lead;   ///< a multiple of lead_samples; 0 in the last stage
    int extra;  ///< in the last stage, the boxcar sums 1 + extra samples
    std::int16_t terms, gain;
};

/// The CPU reads `rows` and `terms`, and a GPU `batches`.
struct Stage {
    const SumRow* rows = nullptr;
    const Term* terms = nullptr;
    Batches batches{};
    std::array<int, most_parts + 1> first_row{};  ///< of each part
    int most_extra = 0;
};

struct Tree {
    std::array<Stage, most_stages> stages{};
    int stage_count = 0;
    int parts = 0;
    std::int16_t most = most_count;  ///< in the last stage
};

/// Samples from one row of scratch to the next, when a stage serves an output of `samples`.
constexpr int scratch_stride(int samples, int most_extra) {
    return round_up(samples + most_extra + 3 * vector_samples, 2 * vector_samples) + vector_samples;
}

/// One stretch of one tree. The views begin at its first sample.
struct Dedispersion {
    const Tree* tree = nullptr;
    DelayLines channels{};
    Rows trigger{};    ///< as in Cleaning; where its weights are 0, the channels may hold anything
    DelayLines out{};  ///< [row of the last stage]
    int samples = 0;

    /// What a GPU needs for the even stages or for the odd ones, which write in turn.
    [[nodiscard]] std::int64_t stage_bytes(int parity) const {
        std::int64_t most = 0;
        for (int s = parity; s + 1 < tree->stage_count; s += 2) {
            const Stage& stage = tree->stages[s];
            most = greater(most, std::int64_t{2} * stage.first_row.back() * scratch_stride(samples, stage.most_extra));
        }
        return round_up<std::int64_t>(most, 256);
    }
    [[nodiscard]] std::int64_t scratch_bytes() const { return stage_bytes(0) + stage_bytes(1); }
};

/// One DM, band and width. Its j-th term reads part first_part + j.
struct Trial {
    int first_term;
    std::uint8_t first_part, parts;
    std::uint8_t width;  ///< of the boxcar that its rows were given
};

inline constexpr int widest_boxcar = 3;
/// Samples on either side of a peak that examine_peak reads.
inline constexpr int peak_reach = 9;

struct Peak {
    int level;  ///< its filter's
    int trial;
    int sample;
    float snr;
};

/// How far back Filter::variance looks.
inline constexpr int variance_tiles = 16;

/// The least variance is known for runs of this many samples.
inline constexpr int run_bits = 11;
inline constexpr int filter_run = 1 << run_bits;

struct Filter {
    DelayLines parts{};
    Batches batches{};  ///< for a GPU
    const Trial* trials = nullptr;
    const Term* terms = nullptr;
    const int* middles = nullptr;  ///< [term]: the offset at which the sweep is halfway through the part
    int level = 0;
    int trial_count = 0;
    int end = 0;  ///< peaks are sought from sample 0 up to this
    float threshold = 0;

    /// What skewed noise adds to the S/N of a hit at the threshold, in one part and one sample.
    float skew_excess = 0;
    /// [part][tile]: the noise variance of one row, as cleaning found it. Sample 0 is `phase` samples into tile 0.
    RowsOf<float> variances{};
    int phase = 0;
    int first_tile = 0;                      ///< the earliest that a peak can look up
    std::array<float, most_parts> shares{};  ///< each part's variance when that of its rows is 1
    float* least_variance = nullptr;         ///< [runs()][most_parts]; the backend sets it

    /// A short mask does not count, since it hides little of a sweep, and would open the gate for all the trials.
    [[nodiscard]] HD_BOTH float variance(int part, int tile) const {
        const float before = greater(variances.at(part, tile - 4), variances.at(part, tile - variance_tiles));
        return shares[part] * greater(variances.at(part, tile), lesser(before, 1.0F));
    }
    /// The run that holds a tile, counted from that of first_tile.
    [[nodiscard]] constexpr int run_of(int tile) const {
        return (tile >> (run_bits - tile_bits)) - (first_tile >> (run_bits - tile_bits));
    }
    [[nodiscard]] constexpr int end_tile() const { return divide_up(phase + end, int{tile_samples}); }
    [[nodiscard]] constexpr int runs() const { return run_of(end_tile() - 1) + 1; }
    /// The least variance of every `step`-th tile of a run, from its tile `skipped`.
    [[nodiscard]] HD_BOTH float least_in(int part, int run, int skipped = 0, int step = 1) const {
        constexpr int tiles = filter_run / tile_samples;
        const int start = (first_tile & -tiles) + run * tiles;
        float least = std::numeric_limits<float>::max();
        for (int tile = greater(start, first_tile) + skipped; tile < lesser(start + tiles, end_tile()); tile += step)
            least = lesser(least, variance(part, tile));
        return least;
    }

    /// The noise of one sample of a trial, given the sum of its parts' variances. A band that is mostly masked counts
    /// as a quarter full, which bounds the triggers where the table is too coarse; narrower bands serve it better.
    [[nodiscard]] static HD_BOTH float sigma(const Trial& trial, float total) {
        return part_sigma * std::sqrt(greater(total, 0.25F * static_cast<float>(trial.parts)));
    }

    /// No sum of at most this can be a peak, if the variances of the trial's parts add up to at least `total`.
    [[nodiscard]] HD_BOTH int gate(const Trial& trial, float total) const {
        return static_cast<int>(lesser(threshold * sigma(trial, total) - 1, 32766.0F));
    }

    /// The same for the trial's samples [first, until), by what their sweeps cross.
    [[nodiscard]] HD_BOTH int gate_within(const Trial& trial, int first, int until) const {
        float total = 0;
        for (int j = 0; j < trial.parts; ++j) {
            const int latest = terms[trial.first_term + j].offset;
            const int earliest = 2 * middles[trial.first_term + j] - latest;
            const auto run_at = [&](int sample)
                                    HD_INLINE { return run_of(greater((phase + sample) >> tile_bits, first_tile)); };
            float least = std::numeric_limits<float>::max();
            for (int run = run_at(first + earliest); run <= run_at(until - 1 + latest); ++run)
                least = lesser(least, least_variance[run * most_parts + trial.first_part + j]);
            total += least;
        }
        return gate(trial, total);
    }
};

/// The level that a peak stands on: the higher of the lowest boxcars on its two sides.
HD_BOTH int footing(const std::int16_t* at) {
    return greater(lesser(at[-3], lesser(at[-6], at[-9])), lesser(at[3], lesser(at[6], at[9])));
}

/// The S/N of the boxcar at `at`, which is `sample` of the trial's sums, if it is a peak above the threshold; else 0.
///
/// Only its height above its footing counts. A bright pulse at the wrong DM, a long burst of interference and red noise
/// are all plateaus in time, and so give no peaks at widths far below their own.
HD_BOTH float examine_peak(const Filter& filter, const Trial& trial, const std::int16_t* at, int sample) {
    if (at[-1] >= at[0] || at[1] > at[0]) return 0;
    float total = 0;
    for (int j = 0; j < trial.parts; ++j) {
        // The mean at a few points of the sweep through the part.
        constexpr int points = 4;
        const int middle = filter.middles[trial.first_term + j];
        const int half = filter.terms[trial.first_term + j].offset - middle;
        for (int point = 1 - points; point < points; point += 2) {
            const int tile = (filter.phase + sample + middle + half * point / points) >> tile_bits;
            total += filter.variance(trial.first_part + j, greater(tile, filter.first_tile)) / points;
        }
    }
    const float sigma = Filter::sigma(trial, total);
    // The lowest of three noisy boxcars reads low, and the tree's steps ripple a plateau in proportion to its height.
    // So more than the footing is taken off a plateau, and nothing off noise.
    const float raised = greater(static_cast<float>(footing(at)) / sigma - 0.5F, 0.0F);
    const float skewed = filter.skew_excess / std::sqrt(static_cast<float>(trial.parts * trial.width));
    const float snr = static_cast<float>(at[0]) / sigma - 2 * raised - skewed;
    return snr >= filter.threshold ? snr : 0;
}

}  // namespace hd::kernels
