#pragma once

#include <vector>

#include "hd/candidate.hpp"

namespace hd {

/// An event's template in one group of channels, and what it found there.
struct Footprint {
    float snr = 0;      ///< of this group alone
    float weight = 0;   ///< its share in the event's S/N, which is the sum of weight * snr; the squares add up to 1
    float late_s = 0;   ///< by which the template's centroid follows the sweep
    float sigma_s = 0;  ///< the template's standard deviation in time
};

/// A measured candidate, with all else that sifting needs. Its time counts from the start of the search.
struct Event {
    Candidate candidate;
    std::vector<Footprint> footprint;  ///< [group]; empty if it was rejected unmeasured
    float threshold = 0;               ///< the S/N that it must keep, which is higher in a sub-band
    float dispersion_snr = 0;          ///< by how many sigma its DM fits better than none
    /// A full-band fit kept in reserve, in case its group's best fit was drawn to another event's sweep.
    bool understudy = false;
    /// Measured before its sweep had ended: it casts shadows, but gets no verdict.
    bool witness = false;
};

}  // namespace hd
