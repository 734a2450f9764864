#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "pipeline/base/sites/sites.hpp"
#include "pipeline/results/astrometry/galaxy.hpp"
#include "pipeline/results/astrometry/sky.hpp"

namespace hd {

/// The UTC day, and the seconds since it began, `seconds` after `start`. Unlike their plain sum, it heeds leap seconds.
Epoch utc_after(const Epoch& start, double seconds);

/// What follows from where an observation pointed, from which site, and when. One thread at a time may use it.
class Astrometry {
public:
    Astrometry(const Header& header, const Settings& settings);

    [[nodiscard]] const std::optional<Site>& site() const { return site_; }
    /// Nothing if the header has no position.
    [[nodiscard]] const std::optional<Galactic>& galactic() const { return galactic_; }

    /// When a pulse that is in the highest channel at `time_s` reaches the barycentre at infinite frequency, in TDB.
    /// Nothing unless the position, the site, the date and that channel's frequency are known. Data that are
    /// already barycentred need neither position nor site.
    [[nodiscard]] std::optional<Epoch> barycentric(double time_s, double dm) const;

private:
    /// TDB at the barycentre less TT at the site, `minute` minutes after the start's day began.
    [[nodiscard]] double correction_s(std::int64_t minute) const;

    Epoch start_;
    bool barycentred_;
    double top_mhz_;
    std::optional<Site> site_;
    std::optional<Direction> pointing_;
    std::optional<Galactic> galactic_;
    mutable std::map<std::int64_t, double> corrections_;  ///< by minute
};

}  // namespace hd
