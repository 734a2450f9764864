// The evidence that the score goes by. All of it is relative to the event's own width, band and S/N.
#pragma once

#include "pipeline/search/measure/evidence.hpp"

namespace hd {

/// Sets the features of the event itself: its sweep, its profile and its spectrum.
void describe_form(const Fitted& fitted, Features& features);

/// Sets the features of what lies around it. `series` is a long picture of its band, with the event in `pulse`.
void describe_surroundings(const Fitted& fitted, const Picture& series, Bins pulse, Features& features);

/// Its band is cut into about this many strips, each of which has a fair part of its S/N.
inline constexpr int band_strips = 16;

}  // namespace hd
