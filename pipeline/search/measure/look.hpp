#pragma once

#include "pipeline/search/measure/picture.hpp"

namespace hd {

/// A boxcar in time and frequency along a sweep.
struct Guess {
    double time = 0;  ///< s; its centre, in the highest channel
    double dm = 0;
    double width = 0;                        ///< s
    int first_channel = 0, end_channel = 0;  ///< coarse ones
    float snr = 0;
};

/// What a look or a fit may try.
struct Freedom {
    int bands = 1;  ///< the narrowest band is about this share of the whole
    double dm_min = 0, dm_max = 0;
    double width_max = 0;
    double coherent_dm = 0;
    float threshold = 0;  ///< a fainter fit is not worth further parameters
};

/// Moves `guess` to the best boxcar within a step or two of it in time, DM, width and band. It is quick enough to run
/// on every hit, most of which are noise. Returns false if the best lay at the edge of what was tried.
bool look(const Picture& picture, const Freedom& freedom, Guess& guess);

/// The best boxcar anywhere in a picture, at its DM, and about as wide as `width`.
Guess look_anywhere(const Picture& picture, const Freedom& freedom, double width);

}  // namespace hd
