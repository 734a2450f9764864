#pragma once

#include "pipeline/search/measure/picture.hpp"

namespace hd {

/// The noise of boxcars of `width` bins along the sum of a picture's rows, over what their weights lead to expect, for
/// an event in `pulse` that has `white_snr` by those weights. It is exactly 1 unless the data plainly say otherwise.
float measure_noise(const Picture& series, Bins pulse, int width, float white_snr);

}  // namespace hd
