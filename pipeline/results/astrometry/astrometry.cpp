#include "pipeline/results/astrometry/astrometry.hpp"

#include <erfa.h>
#include <erfam.h>

#include <algorithm>
#include <cmath>

namespace hd {
namespace {

/// UTC has had whole leap seconds since 1972, and ERFA's Earth holds until 2100.
constexpr std::int64_t first_mjd = 41317, end_mjd = 88069;
/// The correction is straight to within 60 ns over this long.
constexpr double node_s = 60;

bool is_dated(std::int64_t mjd) { return mjd >= first_mjd && mjd < end_mjd; }

double tai_less_utc_s(std::int64_t mjd) {
    int year = 0, month = 0, day = 0;
    double fraction = 0, seconds = 0;
    eraJd2cal(ERFA_DJM0, static_cast<double>(mjd), &year, &month, &day, &fraction);
    eraDat(year, month, day, 0, &seconds);  // after its last leap second it warns, and gives the last value
    return seconds;
}

}  // namespace

Epoch utc_after(const Epoch& start, double seconds) {
    const double total_s = start.seconds + seconds;
    const auto since = [&](std::int64_t day) {
        const double leaps_s = is_dated(start.mjd) ? tai_less_utc_s(day) - tai_less_utc_s(start.mjd) : 0;
        return total_s - static_cast<double>(day - start.mjd) * ERFA_DAYSEC - leaps_s;
    };
    std::int64_t day = start.mjd + static_cast<std::int64_t>(std::floor(total_s / ERFA_DAYSEC)) + 1;
    while (since(day) < 0) --day;
    return {day, since(day)};
}

Astrometry::Astrometry(const Header& header, const Settings& settings)
    : start_(header.start),
      barycentred_(header.barycentric),
      top_mhz_(header.freq_mhz.empty() ? 0 : std::ranges::max(header.freq_mhz)),
      site_(site_of(header, settings)),
      pointing_(pointing_of(header)) {
    if (pointing_) galactic_ = galactic_of(*header.ra_deg, *header.dec_deg);
}

std::optional<Epoch> Astrometry::barycentric(double time_s, double dm) const {
    if ((!barycentred_ && !(site_ && pointing_)) || top_mhz_ <= 0 || !is_dated(start_.mjd)) return {};
    const double elapsed_s = start_.seconds + time_s - dm * dispersion_constant / (top_mhz_ * top_mhz_);
    if (!(std::abs(elapsed_s) < ERFA_DAYSEC * end_mjd)) return {};
    if (barycentred_) return Epoch{start_.mjd, elapsed_s};
    const double node = std::floor(elapsed_s / node_s);
    const auto minute = static_cast<std::int64_t>(node);
    const double correction = std::lerp(correction_s(minute), correction_s(minute + 1), elapsed_s / node_s - node);
    return Epoch{start_.mjd, elapsed_s + tai_less_utc_s(start_.mjd) + ERFA_TTMTAI + correction};
}

// UTC stands in for UT1. They differ by under a second, in which the site moves by under 1.5 microseconds of light.
double Astrometry::correction_s(std::int64_t minute) const {
    const auto [entry, is_new] = corrections_.try_emplace(minute);
    if (!is_new) return entry->second;
    const double day = ERFA_DJM0 + static_cast<double>(start_.mjd);
    const double ut = static_cast<double>(minute) * node_s / ERFA_DAYSEC;
    const double tt = ut + (tai_less_utc_s(start_.mjd) + ERFA_TTMTAI) / ERFA_DAYSEC;
    auto site = site_->position_m;
    const double tdb_less_tt_s = eraDtdb(day, tt, ut - std::floor(ut), std::atan2(site[1], site[0]),
                                         std::hypot(site[0], site[1]) / 1e3, site[2] / 1e3);
    double from_sun[2][3], from_barycentre[2][3], to_terrestrial[3][3], from_geocentre[3];
    eraEpv00(day, tt + tdb_less_tt_s / ERFA_DAYSEC, from_sun, from_barycentre);
    eraC2t00b(day, tt, day, ut, 0, 0, to_terrestrial);
    eraTrxp(to_terrestrial, site.data(), from_geocentre);
    double towards_m = 0;
    for (int i = 0; i < 3; ++i) towards_m += (from_barycentre[0][i] * ERFA_DAU + from_geocentre[i]) * (*pointing_)[i];
    return entry->second = tdb_less_tt_s + towards_m / ERFA_CMPS;
}

}  // namespace hd
