#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "hd/header.hpp"

namespace hd {

inline constexpr double radians_per_degree = std::numbers::pi / 180;

/// A unit vector in J2000 equatorial coordinates.
using Direction = std::array<double, 3>;

inline Direction direction(double ra_deg, double dec_deg) {
    const double ra = ra_deg * radians_per_degree;
    const double dec = dec_deg * radians_per_degree;
    return {std::cos(dec) * std::cos(ra), std::cos(dec) * std::sin(ra), std::sin(dec)};
}

inline double separation_deg(const Direction& a, const Direction& b) {
    return 2 * std::asin(std::min(std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]) / 2, 1.0)) / radians_per_degree;
}

/// Longitude and latitude in degrees, from a J2000 position.
inline std::pair<double, double> galactic(double ra_deg, double dec_deg) {
    constexpr double pole_ra = 192.85948 * radians_per_degree;
    constexpr double pole_dec = 27.12825 * radians_per_degree;
    constexpr double celestial_pole_longitude_deg = 122.93192;
    const double ra = ra_deg * radians_per_degree - pole_ra;
    const double dec = dec_deg * radians_per_degree;
    const double x = std::sin(dec) * std::cos(pole_dec) - std::cos(dec) * std::sin(pole_dec) * std::cos(ra);
    const double y = std::cos(dec) * std::sin(ra);
    const double z = std::sin(dec) * std::sin(pole_dec) + std::cos(dec) * std::cos(pole_dec) * std::cos(ra);
    return {std::fmod(celestial_pole_longitude_deg - std::atan2(y, x) / radians_per_degree + 360, 360),
            std::atan2(z, std::hypot(x, y)) / radians_per_degree};
}

/// Nothing if the header has no position. Programs that do not know it write two zeros.
inline std::optional<Direction> pointing_of(const Header& header) {
    if (!header.ra_deg || !header.dec_deg || (*header.ra_deg == 0 && *header.dec_deg == 0)) return {};
    return direction(*header.ra_deg, *header.dec_deg);
}

/// How far a pulse's DM may be from its source's: a burst's structure moves the best DM by a per cent or two, and noise
/// by its error. The error's part is limited, so that an event without a DM to speak of does not match everything.
inline double dm_tolerance(double dm, double dm_error) {
    const double size = std::abs(dm);
    return std::max(0.5, 0.02 * size) + std::fmin(3 * dm_error, 25 + 0.1 * size);
}

}  // namespace hd
