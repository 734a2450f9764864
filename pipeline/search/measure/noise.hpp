#pragma once

#include "pipeline/search/measure/picture.hpp"

namespace hd {

/// The noise of a boxcar of `width` bins, over that of white noise. `picture` is the event's own, and `series` a longer
/// one in its band; the pulse is left out of each. `white_snr` is the event's S/N in white noise.
float measure_noise(const Picture& picture, Bins pulse, const Pictures& series, Bins in_series, int width,
                    float white_snr);

/// That noise in the quieter rows of a series, so that a transmitter in one or two of them does not count.
float usual_row_noise(const Picture& series, Bins in_series, int width);

/// The noise of the series' boxcars away from the pulse, and at least 1. What cancels along the whole sweep counts
/// too, since a fit may choose a part of the band.
float usual_noise(const Picture& series, Bins in_series, int width);

}  // namespace hd
