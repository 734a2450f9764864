#pragma once

// Finding interference in pyramids of rows that each sum many channels. A template is two neighbouring cells of one
// level, and an event is examined once, at the level and time that fit it best.

#include <array>
#include <cmath>
#include <limits>

#include "kernels/rows.hpp"

namespace hd::kernels {

inline constexpr int most_scan_levels = 20;

/// Levels 0 to `top` of a pyramid, all viewed from the same instant.
struct Scan {
    std::array<Rows, most_scan_levels> levels{};
    int top = 0;
    int rows = 0;
    int samples = 0;  ///< to examine, at level 0; a multiple of 2^top
};

/// Whether `strength(level, cell)` is at its highest here: among its two neighbours, and the templates up to
/// `levels_apart` away that hold it or that it holds.
template <class Strength>
HD_BOTH bool fits_best(const Scan& scan, int level, int cell, float here, int levels_apart, Strength strength) {
    if (strength(level, cell - 1) >= here || strength(level, cell + 1) > here) return false;
    for (int up = 1; up <= levels_apart && level + up <= scan.top; ++up) {
        for (int i = (cell - (1 << up) + 1) >> up; i <= cell >> up; ++i) {
            if (strength(level + up, i) >= here) return false;
        }
    }
    for (int down = 1; down <= lesser(levels_apart, level); ++down) {
        for (int i = cell * (1 << down); i <= (cell + 2) * (1 << down) - 2; ++i) {
            if (strength(level - down, i) > here) return false;
        }
    }
    return true;
}

/// A search for bursts in one to three groups of channels.
struct BurstScan : Scan {
    static constexpr float pair_sigma = 1.41421356F * group_sigma;
    static constexpr int gate = static_cast<int>(3.3F * pair_sigma);  ///< what a template must pass to be examined
    static constexpr int witnesses = 8;

    const float* delay = nullptr;  ///< [rows]: level-0 samples by which each lags the first, at the highest DM
    int behind = 0, ahead = 0;     ///< level-0 samples on either side of a cell that may be read
    float loss = 0;                ///< counts of a level-0 cell below which its channels have lost their signal

    [[nodiscard]] HD_BOTH float snr(int level, int row, int cell) const {
        return static_cast<float>(levels[level].at(row, cell) + levels[level].at(row, cell + 1)) / pair_sigma;
    }
    /// Witnesses are at least this many rows from a burst.
    [[nodiscard]] HD_BOTH int gap() const { return greater(1, (3 * rows + 64) / 128); }
};

/// An event in a few rows, and the evidence that it is only a part of a pulse.
struct Burst {
    Rectangle area;
    int sample;          ///< where its template begins
    float significance;  ///< of all its rows together, above the rows around
    float snr;           ///< of its strongest row
    float support;       ///< the S/N with which it goes on in half of the nearest rows beyond a burst's reach

    /// A burst with this much support is a pulse however much interference there is.
    [[nodiscard]] static HD_BOTH float sure_support(float snr) { return greater(2.2F, 0.3F * snr); }
};

/// The S/N of a template of `level` that begins `shift` cells after `cell`, without its strongest quarter: a much
/// shorter impulse must not vouch for a burst. NaN if it is masked.
HD_BOTH float witness(const BurstScan& scan, int level, int row, int cell, float shift, float sign) {
    const int fine = greater(level - 1, 0);
    const int parts = 1 << (level - fine);
    const int first = cell * parts + static_cast<int>(std::rint(shift * static_cast<float>(parts)));
    float sum = 0;
    float highest = -1e9F;
    bool masked = true;
    for (int i = 0; i < 2 * parts; ++i) {
        const float value = sign * static_cast<float>(scan.levels[fine].at(row, first + i)) / group_sigma;
        sum += value;
        highest = greater(highest, value);
        masked = masked && value == 0;
    }
    if (masked) return std::numeric_limits<float>::quiet_NaN();
    constexpr float highest_of_four = 1.03F;  // in pure noise
    return level > 0 ? (sum - highest + highest_of_four) * (2.0F / 3) : sum * 0.70710678F;
}

/// The middle of the highest values that it is given, out of up to BurstScan::witnesses.
struct Vote {
    std::array<float, BurstScan::witnesses / 2> best{};  ///< the highest first, and none below 0
    int asked = 0;

    HD_BOTH void add(float value) {
        ++asked;
        HD_UNROLL
        for (float& rank : best) {
            const float lower = lesser(rank, value);
            rank = greater(rank, value);
            value = lower;
        }
    }
    [[nodiscard]] HD_BOTH float result() const { return asked > 6 ? best[3] : best[2]; }
};

/// Asks the nearest rows beyond a burst's reach for `value(row)`, passing over those that answer NaN.
template <class Value>
HD_BOTH Vote ask_witnesses(const BurstScan& scan, int row, Value value) {
    Vote vote;
    for (int n = 0; n < 3 * BurstScan::witnesses && vote.asked < BurstScan::witnesses; ++n) {
        const int other = row + (scan.gap() + n / 2) * (n % 2 == 0 ? -1 : 1);
        if (other < 0 || other >= scan.rows) continue;
        if (const float answer = value(other); !std::isnan(answer)) vote.add(answer);
    }
    return vote;
}

/// The best support for a template along any sweep; the search ends once it reaches `enough`. A pulse has support
/// however bright it is. With too few witnesses, the doubt is the pulse's.
HD_BOTH float find_support(const BurstScan& scan, int level, int row, int cell, float sign, float most_slope,
                           float enough) {
    const float own = std::abs(scan.delay[row] - scan.delay[row > 0 ? row - 1 : 1]);
    const float limit = lesser(own / static_cast<float>(1 << level), most_slope);  // cells from row to row
    float support = 0;
    for (float slope = 0;; slope = lesser(limit, slope + greater(0.2F, 0.1F * slope))) {
        const Vote vote = ask_witnesses(scan, row, [&](int other) {
            const float shift = slope * (scan.delay[other] - scan.delay[row]) / own;
            const bool in_reach = shift <= static_cast<float>((scan.ahead >> level) - 3) &&
                                  -shift <= static_cast<float>(scan.behind >> level);
            return in_reach ? witness(scan, level, other, cell, shift, sign) : std::numeric_limits<float>::quiet_NaN();
        });
        if (vote.asked < 3 && slope == 0) return enough;
        support = greater(support, vote.result());
        if (support >= enough || slope >= limit) return support;
    }
}

/// Examines a template that passed the gate. Returns whether it may be a burst, and then sets `burst`.
HD_BOTH bool examine_burst(const BurstScan& scan, int level, int row, int cell, Burst& burst) {
    const float sign = scan.snr(level, row, cell) > 0 ? 1.0F : -1.0F;
    const auto strength = [&](int at_level, int at) { return sign * scan.snr(at_level, row, at); };
    const float here = strength(level, cell);
    const float above = row > 0 ? sign * scan.snr(level, row - 1, cell) : 0;
    const float below = row + 1 < scan.rows ? sign * scan.snr(level, row + 1, cell) : 0;
    const auto together = [&](float floor) {
        const float pair = (here + greater(above, below) - 2 * floor) / 1.41421356F;
        return greater(here - floor, greater(pair, (here + above + below - 3 * floor) / 1.73205081F));
    };
    constexpr float least_snr = 5.5F;
    if (together(0) < least_snr || (here < least_snr && greater(above, below) > here)) return false;

    // A burst longer than the highest level's template is a run of templates, each masked by itself.
    const bool in_run = level == scan.top && lesser(strength(level, cell - 1), strength(level, cell + 1)) > 0.7F * here;
    // Noise makes a pulse peak at other levels than its own, where its sweep would not be recognised.
    if (!in_run && !fits_best(scan, level, cell, here, 3, strength)) return false;
    const float depth = here * group_sigma / std::sqrt(static_cast<float>(2 << level));
    const bool lost = sign < 0 && depth > scan.loss;
    // Whatever the rows around have at the same time is no burst's.
    const float around =
        lost ? 0 : ask_witnesses(scan, row, [&](int other) { return sign * scan.snr(level, other, cell); }).result();
    const float significance = together(greater(around - 0.5F, 0.0F));
    if (significance < least_snr || around > 0.5F * here) return false;
    // A sweep steeper than 5 cells a row stays longer in each, and fits a higher level better or makes a run.
    const float enough = Burst::sure_support(here);
    const float support =
        lost ? 0 : find_support(scan, level, row, cell, sign, level == scan.top ? 1e9F : 5.0F, enough);
    if (support >= enough) return false;

    // Begin with a cell to spare on either side, and give back what a finer level shows to be clear.
    const int fine = greater(level - 2, 0);
    const int parts = 1 << (level - fine);
    const auto clear = [&](int at) { return sign * static_cast<float>(scan.levels[fine].at(row, at)) < group_sigma; };
    int first = (cell - 1) * parts;
    int end = (cell + 3) * parts;
    while (first < cell * parts && clear(first)) ++first;
    while (end > (cell + 2) * parts && clear(end - 1)) --end;
    // It may fill only a part of the rows beside it.
    const float shared = 2.5F + greater(around, support);
    burst = {{row - (above > shared ? 1 : 0), row + (below > shared ? 2 : 1), first * (1 << fine), end * (1 << fine)},
             cell << level,
             significance,
             here,
             support};
    return true;
}

/// Impulses are sought in this many rows that together cover the band.
inline constexpr int impulse_rows = 16;
inline constexpr float impulse_gate = 7;
/// Cells on either side of a template that impulse_strength reads.
inline constexpr int impulse_reach = 4;

/// A template that may be an undispersed impulse.
struct ImpulseSeed {
    int level, cell;
};

/// The S/N above its two flanks of the template at `cell`, in the best of the band and its overlapping halves, quarters
/// and eighths.
HD_BOTH float impulse_strength(const Rows& level, int cell) {
    std::array<int, impulse_rows> sums{};
    HD_UNROLL
    for (int r = 0; r < impulse_rows; ++r) {
        sums[r] = 2 * (level.at(r, cell) + level.at(r, cell + 1)) - level.at(r, cell - 3) - level.at(r, cell - 2) -
                  level.at(r, cell + 3) - level.at(r, cell + 4);
    }
    float best = 0;
    float scale = 1 / (4 * group_sigma);
    HD_UNROLL
    for (int step = 1; step < impulse_rows; step *= 2) {
        int highest = 0;
        HD_UNROLL
        for (int r = 0; r < impulse_rows; ++r) {
            if (r % step == 0 && r + step < impulse_rows) highest = greater(highest, sums[r] + sums[r + step]);
        }
        HD_UNROLL
        for (int r = 0; r < impulse_rows; ++r) {
            if (r % (2 * step) == 0) sums[r] += sums[r + step];
        }
        best = greater(best, static_cast<float>(highest) * scale);
        scale *= 0.70710678F;
    }
    return best;
}

HD_BOTH bool is_impulse_seed(const Scan& scan, int level, int cell) {
    const auto strength = [&](int at_level, int at) { return impulse_strength(scan.levels[at_level], at); };
    const float here = strength(level, cell);
    return here > impulse_gate && fits_best(scan, level, cell, here, 1, strength);
}

}  // namespace hd::kernels
