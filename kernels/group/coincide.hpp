#pragma once

#include <algorithm>
#include <cmath>

#include "hd/hit.hpp"
#include "kernels/portable.hpp"

namespace hd {

/// Whether `faint` has more S/N than `bright` could lend it through a band of which they share `shared`. An event in a
/// part of the band has that part's square root of its S/N over the whole, give or take noise and uneven channels.
HD_BOTH bool outgrows(const Hit& faint, const Hit& bright, double shared) {
    const double excess = (faint.snr - 2.0) / 1.3;
    return faint.snr < bright.snr && excess > 0 &&
           excess * excess * (double{faint.delay_bottom} - faint.delay_top) > double{bright.snr} * bright.snr * shared;
}

/// The relation that hd/hit.hpp defines. It is symmetric, and every hit coincides with itself.
HD_BOTH bool coincide(const Hit& a, const Hit& b, const Tolerances& tolerances) {
    const double wider = std::max(a.width, b.width);
    if (wider > double{tolerances.width} * std::min(a.width, b.width)) return false;
    const double top = std::max(a.delay_top, b.delay_top);
    const double bottom = std::min(a.delay_bottom, b.delay_bottom);
    if (bottom <= top && (a.delay_top != b.delay_top || a.delay_bottom != b.delay_bottom)) return false;
    const double dm_step = double{a.dm} - b.dm;
    return std::abs(dm_step) * (bottom - top) <= tolerances.dm * wider &&
           std::abs((a.time - b.time) + dm_step * (0.5 * (top + bottom))) <= tolerances.time * wider &&
           !outgrows(a, b, bottom - top) && !outgrows(b, a, bottom - top);
}

/// When the hit's sweep reaches the bottom of its own band.
HD_BOTH double arrival(const Hit& hit) { return hit.time + double{hit.dm} * hit.delay_bottom; }

/// False for a hit that cannot be grouped, which includes any with a NaN.
HD_BOTH bool is_sound(const Hit& hit) {
    constexpr double limit = 1e12;
    return std::abs(hit.time) <= limit && std::abs(hit.dm) <= limit && std::abs(hit.snr) <= limit &&
           hit.width >= 1 / limit && hit.width <= limit && hit.delay_top >= -limit &&
           hit.delay_top <= hit.delay_bottom && hit.delay_bottom <= limit;
}

}  // namespace hd
