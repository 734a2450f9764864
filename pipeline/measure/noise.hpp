#pragma once

#include "pipeline/measure/patch.hpp"

namespace hd {

/// The length of the dedispersed series, in which the pulse should be some 1.5 to 3 bins wide.
inline constexpr int noise_bins = 2048;

/// The noise of boxcars of `width` bins along a one-row picture, over that of white noise. Pulses do not raise it.
/// It is exactly 1 unless the data plainly say otherwise, over the whole series or around bin `centre`.
float measure_noise(const Patch& series, float centre, int width);

}  // namespace hd
