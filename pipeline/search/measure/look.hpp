#pragma once

#include "pipeline/search/measure/patch.hpp"

namespace hd {

/// A boxcar in time and frequency along a sweep.
struct Guess {
    double time = 0;  ///< s; its centre, in the highest channel
    double dm = 0;
    double width = 0;  ///< s
    int first_group = 0, end_group = 0;
    float snr = 0;
};

struct LookLimits {
    int bands = 1;  ///< the narrowest band is this share of the whole
    double dm_max = 0;
    double width_max = 0;
};

/// The shape of the picture that look() wants, in which the pulse should be some 3.5 to 7 bins wide.
inline constexpr int look_rows = 32;
inline constexpr int look_bins = 96;

/// Moves `guess` to the best boxcar within a step or two of it in time, DM, width and band. It is quick enough to run
/// on every trigger, most of which are noise. Returns false if the best lay at the edge of what was tried.
bool look(const Patch& patch, const LookLimits& limits, Guess& guess);

}  // namespace hd
