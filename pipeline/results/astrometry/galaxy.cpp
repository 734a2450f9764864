#include "pipeline/results/astrometry/galaxy.hpp"

#include <erfa.h>
#include <erfam.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "pipeline/base/io/embed.hpp"

namespace hd {

HODR_EMBED(galaxy_dm_map, HODR_GALAXY_DM)

namespace {

// The grid of data/make_galaxy_dm.py. Its rows are even in asinh(latitude / plane_deg).
constexpr int map_longitudes = 180, map_latitudes = 101;
constexpr double plane_deg = 3;

double log_dm_at(int row, int column) {
    const std::string_view bytes = galaxy_dm_map().substr(2UL * (row * map_longitudes + column % map_longitudes));
    return std::log((static_cast<unsigned char>(bytes[0]) + 256 * static_cast<unsigned char>(bytes[1])) / 10.0);
}

double galaxy_dm(double longitude_deg, double latitude_deg) {
    const double x = longitude_deg / 360 * map_longitudes;
    const double y = (std::asinh(latitude_deg / plane_deg) / std::asinh(90 / plane_deg) + 1) / 2 * (map_latitudes - 1);
    const int column = static_cast<int>(x);
    const int row = std::clamp(static_cast<int>(y), 0, map_latitudes - 2);
    const auto along = [&](int r) { return std::lerp(log_dm_at(r, column), log_dm_at(r, column + 1), x - column); };
    return std::exp(std::lerp(along(row), along(row + 1), y - row));
}

}  // namespace

Galactic galactic_of(double ra_deg, double dec_deg) {
    double longitude = 0, latitude = 0;
    eraIcrs2g(ra_deg * ERFA_DD2R, dec_deg * ERFA_DD2R, &longitude, &latitude);
    return {longitude * ERFA_DR2D, latitude * ERFA_DR2D, galaxy_dm(longitude * ERFA_DR2D, latitude * ERFA_DR2D)};
}

}  // namespace hd
