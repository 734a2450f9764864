#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "hd/header.hpp"

namespace hd {

using Instant = std::chrono::sys_time<std::chrono::microseconds>;

inline constexpr double seconds_per_day = 86400;
/// The MJD of 1970-01-01.
inline constexpr std::int64_t unix_mjd = 40587;

/// Seconds from `from` to `to`.
constexpr double seconds_between(const Epoch& from, const Epoch& to) {
    return static_cast<double>(to.mjd - from.mjd) * seconds_per_day + (to.seconds - from.seconds);
}

/// The MJD `seconds` after `epoch`, as other tools' headers and names give it, which is to 0.6 microseconds.
constexpr double mjd_of(const Epoch& epoch, double seconds = 0) {
    return static_cast<double>(epoch.mjd) + (epoch.seconds + seconds) / seconds_per_day;
}

/// The same as text, to 13 decimals (9 ns), which is more than a double holds.
std::string format_mjd(const Epoch& epoch, double seconds = 0);

/// The calendar's instant `seconds` after `epoch`, for formatting.
Instant instant_of(const Epoch& epoch, double seconds = 0);

/// Splits a finite MJD into days and seconds.
Epoch epoch_of(double mjd);
Epoch epoch_of(Instant instant);

/// An MJD such as "60000.1234567890123", with all its decimals; nothing for other text, or beyond 0 to 1e6.
std::optional<Epoch> parse_mjd(std::string_view text);

/// A time such as "2024-05-03-12:00:00.5" or "2024-05-03T12:00:00Z"; nothing for other text.
std::optional<Epoch> parse_utc(std::string_view text);

}  // namespace hd
