#pragma once

#include <cmath>

namespace hd {

/// Shares out a limited resource so that a pulsar or a storm cannot use it up before a burst comes. Two thirds are for
/// any pulse, the next sixth for one that is `at_new_dm` or the `brightest` so far, and the last only for the
/// brightest.
inline bool has_room(double used, double limit, bool at_new_dm, bool brightest) {
    const double reserve = std::floor(limit / 6);
    return used < limit - (brightest ? 0 : at_new_dm ? reserve : 2 * reserve);
}

}  // namespace hd
