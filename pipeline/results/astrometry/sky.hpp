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

/// Nothing if the header has no position. Programs that do not know it write two zeros.
inline std::optional<Direction> pointing_of(const Header& header) {
    if (!header.ra_deg || !header.dec_deg || (*header.ra_deg == 0 && *header.dec_deg == 0)) return {};
    return direction(*header.ra_deg, *header.dec_deg);
}

}  // namespace hd
