#pragma once

namespace hd {

struct Galactic {
    double longitude_deg = 0, latitude_deg = 0;
    double dm = 0;  ///< the most that the Galaxy gives there: the larger of NE2001's and YMW16's
};

/// From a J2000 position, which must be finite.
Galactic galactic_of(double ra_deg, double dec_deg);

}  // namespace hd
