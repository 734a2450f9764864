#pragma once

#include <chrono>

#include "hd/header.hpp"

namespace hd {

using Instant = std::chrono::sys_time<std::chrono::microseconds>;

/// The MJD of 1970-01-01.
inline constexpr std::int64_t unix_mjd = 40587;

/// As other tools' headers and names give it, which is to 0.6 microseconds.
inline double mjd_of(const Epoch& epoch) { return static_cast<double>(epoch.mjd) + epoch.seconds / 86400; }

/// The calendar's instant `seconds` after `epoch`, for fmt::format.
inline Instant instant_of(const Epoch& epoch, double seconds = 0) {
    const std::chrono::duration<double> since(epoch.seconds + seconds);
    return Instant(std::chrono::days(epoch.mjd - unix_mjd)) + std::chrono::round<Instant::duration>(since);
}

}  // namespace hd
