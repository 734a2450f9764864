#pragma once

// S/N labelling and minimum labelling. Both ask for the least key among a hit's neighbours: its rank by S/N for the
// first, its component so far for the second. Checked against a comparison of all pairs.

#include <algorithm>
#include <array>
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
    static constexpr unsigned plane_bits = 50;
    static constexpr unsigned band_bits = 5;
    static constexpr int few_neighbours = 32;

    Tolerances tolerances;
    float middle;         ///< delay
    float least_overlap;  ///< no two bands that overlap share less delay than this
    float time_slack;     ///< s; covers the rounding of times
    float delay_slack;    ///< covers the rounding of delays
    const Key* bands;     ///< all or many of those that occur
    int band_count;
    double time_origin, dm_origin;
    double cells_per_second, cells_per_dm;
    unsigned paired_bits;  ///< those of the shorter axis

    /// The width's octave, then the position. The band and finer bits of the width go between the position's bits,
    /// where cells are so many widths across that these begin to matter more.
    [[nodiscard]] HD_BOTH Key code(const Hit& hit) const {
        const auto x = static_cast<Key>(std::max(0.0, (box(hit).time.low - time_origin) * cells_per_second));
        const auto y = static_cast<Key>((hit.dm - dm_origin) * cells_per_dm);
        const Key pairs = (Key{1} << paired_bits) - 1;
        Key code = (x | y) >> paired_bits << (2 * paired_bits) | spread_bits(x & pairs) << 1U | spread_bits(y & pairs);
        const auto insert = [&](Key bits, unsigned count, double widths) {
            const auto level = static_cast<unsigned>(std::max(std::ilogb(widths * cells_per_second * hit.width), 0));
            const unsigned fine = std::min(level + std::min(level, paired_bits), unsigned{plane_bits});
            code = ((code >> fine) << count | bits) << fine | (code & ((Key{1} << fine) - 1));
        };
        Key band = 0;
        for (int i = 0; i < band_count; ++i) band += bands[i] < band_of(hit) ? 1 : 0;
        const Key width = ordered(hit.width);
        insert((band << band_bits) / (band_count + 1), band_bits, 32);
        insert(width >> 21U & 3U, 2, 8);
        insert(width >> 19U & 3U, 2, 2);
        return width >> 23U << (plane_bits + band_bits + 4) | code;
    }

    [[nodiscard]] HD_BOTH Box box(const Hit& hit) const { return Box::around(hit, middle); }

    struct Probe {
        Hit hit;
        double time;  ///< at the middle
    };

    [[nodiscard]] HD_BOTH Probe probe(const Hit& hit) const { return {hit, box(hit).time.low}; }
    [[nodiscard]] HD_BOTH bool touches(const Probe& probe, const Hit& hit) const {
        return coincide(probe.hit, hit, tolerances);
    }

    /// The relation in interval arithmetic, in single precision with room for its rounding.
    [[nodiscard]] HD_BOTH bool reaches(const Probe& probe, const Box& box) const {
        constexpr float margin = 1.00001F;
        const Hit& hit = probe.hit;
        const float ratio = margin * tolerances.width;
        if (box.width.low > ratio * hit.width || hit.width > ratio * box.width.high) return false;
        const float wider = margin * most(hit.width, least(ratio * hit.width, box.width.high));

        const Range<float> top{most(hit.delay_top, box.top.low), most(hit.delay_top, box.top.high)};
        const Range<float> bottom{least(hit.delay_bottom, box.bottom.low), least(hit.delay_bottom, box.bottom.high)};
        const bool has_extent = hit.delay_top < hit.delay_bottom;
        if (has_extent ? bottom.high <= top.low : bottom.high < top.low) return false;

        const float overlap = has_extent ? most(least_overlap, bottom.low - top.high) : 0.0F;
        const float dm_reach = tolerances.dm * wider / overlap;
        const Range<float> dm{most(box.dm.low - hit.dm, -dm_reach), least(box.dm.high - hit.dm, dm_reach)};
        if (dm.low > dm.high) return false;

        // The sweeps are compared this far from the middle, where a step in DM moves them apart.
        const Range<float> lever{0.5F * (top.low + bottom.low) - middle, 0.5F * (top.high + bottom.high) - middle};
        const std::array shifts{dm.low * lever.low, dm.low * lever.high, dm.high * lever.low, dm.high * lever.high};
        const float reach = tolerances.time * wider + time_slack + delay_slack * most(-dm.low, dm.high);
        return static_cast<float>(box.time.low - probe.time) <=
                   reach - least(least(shifts[0], shifts[1]), least(shifts[2], shifts[3])) &&
               static_cast<float>(probe.time - box.time.high) <=
                   reach + most(most(shifts[0], shifts[1]), most(shifts[2], shifts[3]));
    }
};

struct Bands {
    std::vector<Key> seen;
    float least_overlap = 0;  ///< the least step from a top up to a bottom; 0 if some bands were not seen
};

/// Gathers the distinct bands in a small hash table, until it fills.
template <class Executor>
Bands find_bands(Executor& exec, const Hit* hits, Index count) {
    constexpr Index slots = 256;
    const auto store = filled(exec, slots + 1, no_key);
    Key* table = store.get();
    Key* overflow = table + slots;
    exec.each(count, [=] HD_LAMBDA(Index i) {
        const Key band = band_of(hits[i]);
        const Key start = random_bits(0, band);
        for (Index step = 0; step < slots / 4; ++step) {
            Key& slot = table[(start + step) % slots];
            Key held = peek(slot);
            if (held == no_key && atomic(slot).compare_exchange_strong(held, band, relaxed)) return;
            if (held == band || peek(*overflow) != no_key) return;
        }
        poke(*overflow, band);
    });
    Bands bands{fetch(exec, table, slots + 1)};
    if (bands.seen.back() == no_key) bands.least_overlap = std::numeric_limits<float>::max();
    std::erase(bands.seen, no_key);
    for (const Key a : bands.seen) {
        for (const Key b : bands.seen) {
            const float step = unordered(static_cast<std::uint32_t>(a)) - unordered(b >> 32U);
            if (step > 0) bands.least_overlap = std::min(bands.least_overlap, step);
        }
    }
    return bands;
}

struct HitSurvey {
    HitBox box;
    std::int64_t first_unsound;

    HD_BOTH friend HitSurvey operator|(const HitSurvey& a, const HitSurvey& b) {
        return {a.box | b.box, std::min(a.first_unsound, b.first_unsound)};
    }
};

/// Checks the hits, and returns their extent, with times at the highest channel.
template <class Executor>
HitBox survey(Executor& exec, const Hit* hits, Index count) {
    constexpr Index chunk = 32;
    const Index chunks = chunks_of(count, chunk);
    const auto store = exec.template array<HitSurvey>(chunks);
    HitSurvey* parts = store.get();
    exec.each(chunks, [=] HD_LAMBDA(Index c) {
        const auto of = [&](Index i) { return HitSurvey{HitBox::around(hits[i], 0), is_sound(hits[i]) ? count : i}; };
        HitSurvey part = of(c * chunk);
        for (Index i = c * chunk + 1; i < std::min((c + 1) * chunk, count); ++i) part = part | of(i);
        parts[c] = part;
    });
    // Each round gathers a chunk of what is left into its first.
    for (Index step = 1; step < chunks; step *= chunk) {
        const Index span = step * chunk;
        exec.each(chunks_of(chunks, span), [=] HD_LAMBDA(Index c) {
            const Index first = c * span;
            HitSurvey part = parts[first];
            for (Index i = first + step; i < std::min(first + span, chunks); i += step) part = part | parts[i];
            parts[first] = part;
        });
    }
    const auto [all, first_unsound] = fetch(exec, parts, 1).front();
    if (first_unsound < count) throw unsound(fetch(exec, hits + first_unsound, 1).front(), first_unsound);
    return all;
}

/// Fits the curve to the hits' extent. `seen` is bands.seen in the executor's memory.
inline HitSpace fit_space(const HitBox& all, const Tolerances& tolerances, const Bands& bands, const Key* seen) {
    const double middle = 0.5F * (all.top.low + all.bottom.high);
    const double half_band = middle - all.top.low;
    const double dm_extent = double{all.dm.high} - all.dm.low;
    const double time_extent = all.time.high - all.time.low + dm_extent * std::abs(middle);
    const double magnitude =
        std::max(-all.time.low, all.time.high) + std::max(-all.dm.low, all.dm.high) * (std::abs(middle) + half_band);
    const auto bits = [](double cells) { return static_cast<unsigned>(std::max(0, std::ilogb(cells + 1) + 1)); };
    double cells = 4096.0 / all.width.low;
    while (bits(time_extent * cells) + bits(dm_extent * half_band * cells) > HitSpace::plane_bits) cells /= 2;
    return {.tolerances = tolerances,
            .middle = static_cast<float>(middle),
            .least_overlap = bands.least_overlap,
            .time_slack = static_cast<float>(4e-15 * magnitude),
            .delay_slack = static_cast<float>(2e-6 * (std::abs(middle) + half_band)),
            .bands = seen,
            .band_count = static_cast<int>(bands.seen.size()),
            .time_origin = all.time.low + std::min(all.dm.low * middle, all.dm.high * middle),
            .dm_origin = all.dm.low,
            .cells_per_second = cells,
            .cells_per_dm = half_band * cells,
            .paired_bits = std::min(bits(time_extent * cells), bits(dm_extent * half_band * cells))};
}

/// hd::label for at least one hit.
template <class Executor>
std::vector<Index> label(Executor& exec, std::span<const Hit> input, const Tolerances& tolerances,
                         Labelling labelling) {
    const auto count = static_cast<Index>(input.size());
    const auto reached = exec.reach(input);
    const Hit* hits = reached.data;
    const HitBox all = survey(exec, hits, count);
    const bool one_band = all.top.low == all.top.high && all.bottom.low == all.bottom.high;
    const Bands bands = one_band ? Bands{} : find_bands(exec, hits, count);
    const auto seen = upload(exec, bands.seen);
    const auto tree = build_tree(exec, fit_space(all, tolerances, bands, seen.get()), count,
                                 [=] HD_LAMBDA(Index i) { return hits[i]; });
    const Keys<HitSpace> keys = tree.keys;

    const auto store = exec.template array<Index>(2 * input.size());
    Index* labels = store.get();
    Index* links = labels + count;
    if (labelling == Labelling::snr) {
        exec.each(count, [=] HD_LAMBDA(Index i) {
            keys.tree.find_start(i);
            keys.set(i, Key{~ordered(keys.tree.items[i].snr)} << 32U | static_cast<Key>(keys.tree.source[i]));
        });
        exec.each(count,
                  [=] HD_LAMBDA(Index i) { links[keys.tree.source[i]] = static_cast<Index>(keys.least_near(i)); });
        exec.each(count, [=] HD_LAMBDA(Index i) { labels[i] = trace(links, i); });
    } else {
        connect(exec, keys, [] HD_LAMBDA(Index /*i*/) { return true; });
        exec.each(count, [=] HD_LAMBDA(Index i) { labels[keys.tree.source[i]] = static_cast<Index>(keys.of_item[i]); });
    }
    return fetch(exec, labels, input.size());
}

}  // namespace hd::group
