#pragma once

// When a pulse's DM agrees with a source's.

#include <algorithm>
#include <cmath>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd {

/// How far a pulse's DM may be from its source's either way: a per cent or two for its structure, and three times its
/// error. The error's part is limited, so that an event without a DM to speak of does not match everything.
inline double dm_tolerance(double dm, double dm_error) {
    const double size = std::abs(dm);
    return std::max(0.5, 0.02 * size) + std::fmin(3 * dm_error, 25 + 0.1 * size);
}

/// The most that drift is allowed to raise a DM.
inline double most_dm_drift(double dm) { return 25 + 0.1 * std::abs(dm); }

/// From the lowest channel's lower edge to the highest's upper; 0 without channels.
inline double span_mhz(const Header& header) {
    if (header.freq_mhz.empty()) return 0;
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    return high - low + header.channel_mhz;
}

/// How much further it may lie above. Sub-bursts that drift down in frequency pass for more dispersion, and a search
/// takes in as much of that as tilts the pulse by two of its widths across its band. Drift needs room: for a pulse that
/// fills the `span_mhz` of the data, it is half a width.
inline double dm_drift(const Candidate& c, double span_mhz) {
    if (!(c.freq_low_mhz > 0 && c.freq_high_mhz > c.freq_low_mhz && span_mhz > 0)) return 0;
    const double widths = std::clamp(0.5 + 4 * (1 - (c.freq_high_mhz - c.freq_low_mhz) / span_mhz), 0.5, 2.0);
    return std::fmin(widths * c.width_s / delay_per_dm(c.freq_low_mhz, c.freq_high_mhz), most_dm_drift(c.dm));
}

/// A candidate's distance from a source's DM, as a share of what is allowed: up to 1 is a match.
inline double dm_mismatch(const Candidate& c, double source_dm, double span_mhz) {
    return std::abs(c.dm - source_dm) /
           (dm_tolerance(source_dm, c.dm_error) + (c.dm > source_dm ? dm_drift(c, span_mhz) : 0));
}

}  // namespace hd
