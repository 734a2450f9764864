#pragma once

#include "pipeline/search/measure/patch.hpp"

namespace hd {

/// The length of the dedispersed series, in which the pulse should be some 1.5 to 3 bins wide.
inline constexpr int noise_bins = 2048;

/// The noise of boxcars of `width` bins along a one-row picture, over that of white noise, for an event at bin `centre`
/// that would have `white_snr` in white noise. It is exactly 1 unless the data plainly say otherwise.
float measure_noise(const Patch& series, float centre, int width, float white_snr);

}  // namespace hd
