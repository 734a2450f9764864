#pragma once

// S/N labelling and minimum labelling. Both ask for the least key among a hit's neighbours: its rank by S/N for the
// first, its component so far for the second. Checked against a comparison of all pairs.

#include <thrust/transform_reduce.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "hd/label.hpp"
#include "kernels/group/checks.hpp"
#include "kernels/group/coincide.hpp"
#include "kernels/group/tree.hpp"

namespace hd::group {

struct HitBox {
    Range<double> time;
    Range<float> dm, width, top, bottom;

    /// Takes the time at which the sweep passes `delay`.
    HD_BOTH static HitBox around(const Hit& hit, double delay) {
        const double time = hit.time + hit.dm * delay;
        return {{time, time},
                {hit.dm, hit.dm},
                {hit.width, hit.width},
                {hit.delay_top, hit.delay_top},
                {hit.delay_bottom, hit.delay_bottom}};
    }
    HD_BOTH friend HitBox operator|(const HitBox& a, const HitBox& b) {
        return {a.time | b.time, a.dm | b.dm, a.width | b.width, a.top | b.top, a.bottom | b.bottom};
    }
};

HD_BOTH Key band_of(const Hit& hit) { return Key{ordered(hit.delay_top)} << 32U | ordered(hit.delay_bottom); }

/// Hits as points in the plane of DM and the time at the middle of the whole band.
struct HitSpace {
    using Item = Hit;
    using Box = HitBox;
    static constexpr unsigned plane_bits = 54;
    static constexpr unsigned band_bits = 5;

    Tolerances tolerances;
    double middle;         ///< delay
    double least_overlap;  ///< no two bands that overlap share less delay than this
    double slack;          ///< s; covers the rounding of times
    double time_origin, dm_origin;
    double cells_per_second, cells_per_dm;
    unsigned paired_bits;  ///< those of the shorter axis

    /// From the top: the width's octave, the coarse position, the band, the fine position. Nodes thus hold one
    /// octave, and one band once they are about as small as a hit's reach.
    [[nodiscard]] HD_BOTH Key code(const Hit& hit) const {
        const auto x = static_cast<Key>(std::max(0.0, (box(hit).time.low - time_origin) * cells_per_second));
        const auto y = static_cast<Key>((hit.dm - dm_origin) * cells_per_dm);
        const Key pairs = (Key{1} << paired_bits) - 1;
        const Key place =
            (x | y) >> paired_bits << (2 * paired_bits) | spread_bits(x & pairs) << 1U | spread_bits(y & pairs);
        const auto reach = static_cast<unsigned>(
            std::clamp(std::ilogb(32 * cells_per_second * hit.width), 0, static_cast<int>(plane_bits)));
        const unsigned fine = std::min(reach + std::min(reach, paired_bits), unsigned{plane_bits});
        const Key octave = ordered(hit.width) >> 23U;
        const Key band = random_bits(0, band_of(hit)) >> (64 - band_bits);
        return octave << (plane_bits + band_bits) | ((place >> fine) << band_bits | band) << fine |
               (place & ((Key{1} << fine) - 1));
    }

    [[nodiscard]] HD_BOTH Box box(const Hit& hit) const { return Box::around(hit, middle); }
    HD_BOTH static Hit probe(const Hit& hit) { return hit; }
    [[nodiscard]] HD_BOTH bool touches(const Hit& a, const Hit& b) const { return coincide(a, b, tolerances); }

    /// The relation in interval arithmetic.
    [[nodiscard]] HD_BOTH bool reaches(const Hit& hit, const Box& box) const {
        constexpr double margin = 1 + 1e-9;
        const double widest = double{tolerances.width} * hit.width;
        if (box.width.low > widest || hit.width > double{tolerances.width} * box.width.high) return false;
        const double wider = margin * std::min<double>(widest, std::max(hit.width, box.width.high));

        const Range<double> top{std::max(hit.delay_top, box.top.low), std::max(hit.delay_top, box.top.high)};
        const Range<double> bottom{std::min(hit.delay_bottom, box.bottom.low),
                                   std::min(hit.delay_bottom, box.bottom.high)};
        const bool has_extent = hit.delay_top < hit.delay_bottom;
        if (has_extent ? bottom.high <= top.low : bottom.high < top.low) return false;

        Range<double> dm{double{box.dm.low} - hit.dm, double{box.dm.high} - hit.dm};
        const double overlap = has_extent ? std::max(least_overlap, bottom.low - top.high) : 0.0;
        if (std::max(dm.low, -dm.high) * overlap > tolerances.dm * wider) return false;

        // The sweeps are compared this far from the middle, where a step in DM moves them apart.
        const Range<double> lever{0.5 * (top.low + bottom.low) - middle, 0.5 * (top.high + bottom.high) - middle};
        Range<double> shift{0, 0};
        if (lever.low != 0 || lever.high != 0) {
            if (overlap > 0) {
                const double dm_reach = tolerances.dm * wider / overlap;
                dm = {std::max(dm.low, -dm_reach), std::min(dm.high, dm_reach)};
            }
            const auto point = [](double x) { return Range<double>{x, x}; };
            shift = point(dm.low * lever.low) | point(dm.low * lever.high) | point(dm.high * lever.low) |
                    point(dm.high * lever.high);
        }
        const double time = hit.time + hit.dm * middle;
        const double reach = tolerances.time * wider + slack;
        return box.time.low - time + shift.low <= reach && box.time.high - time + shift.high >= -reach;
    }
};

/// A lower bound on the delay that any two overlapping bands share: the least step from a top up to a bottom.
/// The distinct bands are gathered in a small hash table. If there are too many, the bound is 0.
template <class Run>
double least_overlap(Run& run, const Hit* hits, Index count) {
    constexpr Index slots = 256;
    const auto table = filled(run, slots + 1, Index{-1});
    Index* owners = table.get();
    each(run, count, [=] HD_LAMBDA(Index i) {
        const Key band = band_of(hits[i]);
        const auto start = static_cast<Index>(random_bits(0, band) >> 56U);
        for (Index step = 0; step < slots / 4 && peek(owners[slots]) < 0; ++step) {
            Index& slot = owners[(start + step) % slots];
            Index owner = peek(slot);
            if (owner < 0 && atomic(slot).compare_exchange_strong(owner, i, ::cuda::memory_order_relaxed)) return;
            if (band_of(hits[owner]) == band) return;
        }
        if (peek(owners[slots]) < 0) poke(owners[slots], i);
    });
    const auto examples = run.template array<Hit>(slots + 1);
    Hit* to = examples.get();
    each(run, slots + 1, [=] HD_LAMBDA(Index i) { to[i] = owners[i] < 0 ? Hit{} : hits[owners[i]]; });
    auto bands = fetch(run, examples.get(), slots + 1);
    if (bands.back().width > 0) return 0;
    std::erase(bands, Hit{});
    double least = std::numeric_limits<float>::max();
    for (const Hit& a : bands) {
        for (const Hit& b : bands) {
            if (a.delay_bottom > b.delay_top) least = std::min(least, double{a.delay_bottom} - b.delay_top);
        }
    }
    return least;
}

struct HitSurvey {
    HitBox box;
    Index first_unsound;

    HD_BOTH HitSurvey operator()(const HitSurvey& a, const HitSurvey& b) const {
        return {a.box | b.box, std::min(a.first_unsound, b.first_unsound)};
    }
};

/// Checks the hits, and fits the curve to their extent.
template <class Run>
HitSpace survey(Run& run, const Hit* hits, Index count, const Tolerances& tolerances) {
    constexpr float inf = std::numeric_limits<float>::infinity();
    constexpr Range<float> none{inf, -inf};
    const auto [all, first_unsound] = thrust::transform_reduce(
        run.policy(), thrust::counting_iterator<Index>(0), thrust::counting_iterator<Index>(count),
        [=] HD_LAMBDA(Index i) { return HitSurvey{HitBox::around(hits[i], 0), is_sound(hits[i]) ? count : i}; },
        HitSurvey{{{inf, -inf}, none, none, none, none}, count}, HitSurvey{});
    if (first_unsound < count) throw unsound(fetch(run, hits + first_unsound, 1).front(), first_unsound);

    const double middle = 0.5 * (double{all.top.low} + all.bottom.high);
    const double half_band = middle - all.top.low;
    const double dm_extent = double{all.dm.high} - all.dm.low;
    const double time_extent = all.time.high - all.time.low + dm_extent * std::abs(middle);
    const double magnitude =
        std::max(-all.time.low, all.time.high) + std::max(-all.dm.low, all.dm.high) * (std::abs(middle) + half_band);
    const auto bits = [](double cells) { return static_cast<unsigned>(std::max(0, std::ilogb(cells + 1) + 1)); };
    double cells = 4096.0 / all.width.low;
    while (bits(time_extent * cells) + bits(dm_extent * half_band * cells) > HitSpace::plane_bits) cells /= 2;
    const bool one_band = all.top.low == all.top.high && all.bottom.low == all.bottom.high;
    return {.tolerances = tolerances,
            .middle = middle,
            .least_overlap = one_band ? 0 : least_overlap(run, hits, count),
            .slack = 16 * std::numeric_limits<double>::epsilon() * magnitude,
            .time_origin = all.time.low + std::min(all.dm.low * middle, all.dm.high * middle),
            .dm_origin = all.dm.low,
            .cells_per_second = cells,
            .cells_per_dm = half_band * cells,
            .paired_bits = std::min(bits(time_extent * cells), bits(dm_extent * half_band * cells))};
}

/// hd::label for at least one hit.
template <class Run>
std::vector<Index> label(Run& run, std::span<const Hit> input, const Tolerances& tolerances, Labelling labelling) {
    const auto count = static_cast<Index>(input.size());
    const auto reached = run.reach(input);
    const Hit* hits = reached.data;
    const auto tree =
        build_tree(run, survey(run, hits, count, tolerances), count, [=] HD_LAMBDA(Index i) { return hits[i]; });
    const Keys<HitSpace> keys = tree.keys;

    const auto store = run.template array<Index>(2 * input.size());
    Index* labels = store.get();
    Index* links = labels + count;
    if (labelling == Labelling::snr) {
        each(run, count, [=] HD_LAMBDA(Index i) {
            keys.tree.find_start(i);
            keys.set(i, Key{~ordered(keys.tree.items[i].snr)} << 32U | static_cast<Key>(keys.tree.source[i]));
        });
        each(run, count,
             [=] HD_LAMBDA(Index i) { links[keys.tree.source[i]] = static_cast<Index>(keys.least_near(i)); });
        each(run, count, [=] HD_LAMBDA(Index i) { labels[i] = trace(links, i); });
    } else {
        connect(run, keys, [] HD_LAMBDA(Index /*i*/) { return true; });
        each(run, count, [=] HD_LAMBDA(Index i) { labels[keys.tree.source[i]] = static_cast<Index>(keys.of_item[i]); });
    }
    return fetch(run, labels, input.size());
}

}  // namespace hd::group
