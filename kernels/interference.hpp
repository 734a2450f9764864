#pragma once

// Finding interference in pyramids of rows that each sum many channels. A template is two neighbouring cells of one
// level, and an event is examined once, at the level and time that fit it best.

#include <array>
#include <cmath>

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

/// Whether `strength(level, cell)` is at its highest here, among the templates that overlap this one in its own level
/// and the next on either side.
template <class Strength>
HD_BOTH bool fits_best(const Scan& scan, int level, int cell, float here, Strength strength) {
    if (strength(level, cell - 1) >= here || strength(level, cell + 1) > here) return false;
    if (level < scan.top) {
        for (int i = (cell - 1) >> 1; i <= cell >> 1; ++i) {
            if (strength(level + 1, i) >= here) return false;
        }
    }
    if (level > 0) {
        for (int i = 2 * cell; i <= 2 * cell + 2; ++i) {
            if (strength(level - 1, i) > here) return false;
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

/// Whether a template goes on, along any sweep, into half of the nearest rows beyond a burst's reach. A pulse does so
/// however bright it is. Masked rows read zero and are no witnesses; with too few, the doubt is the pulse's.
HD_BOTH bool goes_on(const BurstScan& scan, int level, int row, int cell, float sign, float snr) {
    const float needed = greater(1.3F, 0.1F * snr);
    const int side = row > 0 ? row - 1 : 1;
    const float own = std::abs(scan.delay[row] - scan.delay[side]);
    const float steepest = own / static_cast<float>(1 << level);  // cells from row to row
    // A sweep that is steeper than this stays longer in each row, and fits a higher level better.
    const float limit = level < scan.top ? lesser(steepest, 3.5F) : steepest;
    for (float slope = 0;; slope = lesser(limit, slope + greater(0.25F, 0.1F * slope))) {
        int asked = 0;
        int agreed = 0;
        for (int n = 0; n < 3 * BurstScan::witnesses && asked < BurstScan::witnesses; ++n) {
            const int other = row + (scan.gap() + n / 2) * (n % 2 == 0 ? -1 : 1);
            if (other < 0 || other >= scan.rows) continue;
            const auto shift = static_cast<int>(std::rint(slope * (scan.delay[other] - scan.delay[row]) / own));
            if (shift > (scan.ahead >> level) - 2 || -shift > scan.behind >> level) continue;
            const Rows& cells = scan.levels[level];
            if (cells.at(other, cell + shift) == 0 && cells.at(other, cell + shift + 1) == 0) continue;
            ++asked;
            agreed += sign * scan.snr(level, other, cell + shift) > needed ? 1 : 0;
        }
        if (asked >= 3 ? 2 * agreed >= asked && agreed >= 3 : slope == 0) return true;
        if (slope >= limit) return false;
    }
}

/// Examines a template that passed the gate. Returns whether it is a burst, and then sets what to mask.
HD_BOTH bool examine_burst(const BurstScan& scan, int level, int row, int cell, Rectangle& mask) {
    const float sign = scan.snr(level, row, cell) > 0 ? 1.0F : -1.0F;
    const auto strength = [&](int at_level, int at) { return sign * scan.snr(at_level, row, at); };
    const float here = strength(level, cell);
    const float above = row > 0 ? sign * scan.snr(level, row - 1, cell) : 0;
    const float below = row + 1 < scan.rows ? sign * scan.snr(level, row + 1, cell) : 0;
    const float together = greater((here + greater(above, below)) / 1.41421356F, (here + above + below) / 1.73205081F);
    if (greater(here, together) < 5.5F) return false;

    // A burst longer than the highest level's template is a run of templates, each masked by itself.
    const bool in_run = level == scan.top && lesser(strength(level, cell - 1), strength(level, cell + 1)) > 0.7F * here;
    if (!in_run && !fits_best(scan, level, cell, here, strength)) return false;
    const float depth = here * group_sigma / std::sqrt(static_cast<float>(2 << level));
    const bool lost = sign < 0 && depth > scan.loss;
    if (!lost && goes_on(scan, level, row, cell, sign, here)) return false;

    // Begin with a cell to spare on either side, and give back what a finer level shows to be clear.
    const int fine = greater(level - 2, 0);
    const int parts = 1 << (level - fine);
    const auto clear = [&](int at) { return sign * static_cast<float>(scan.levels[fine].at(row, at)) < group_sigma; };
    int first = (cell - 1) * parts;
    int end = (cell + 3) * parts;
    while (first < cell * parts && clear(first)) ++first;
    while (end > (cell + 2) * parts && clear(end - 1)) --end;
    mask = {row, row + 1, first * (1 << fine), end * (1 << fine)};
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
/// and eighths. `value(row, cell)` reads the level.
template <class Value>
HD_BOTH float impulse_strength(Value value, int cell) {
    std::array<int, impulse_rows> sums{};
    HD_UNROLL
    for (int r = 0; r < impulse_rows; ++r) {
        sums[r] = 2 * (value(r, cell) + value(r, cell + 1)) - value(r, cell - 3) - value(r, cell - 2) -
                  value(r, cell + 3) - value(r, cell + 4);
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
    const auto strength = [&](int at_level, int at) {
        return impulse_strength([&](int row, int i) { return scan.levels[at_level].at(row, i); }, at);
    };
    const float here = strength(level, cell);
    return here > impulse_gate && fits_best(scan, level, cell, here, strength);
}

}  // namespace hd::kernels
