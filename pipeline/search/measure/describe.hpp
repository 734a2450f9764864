#pragma once

#include <vector>

#include "pipeline/search/measure/fit.hpp"
#include "pipeline/search/sift/event.hpp"

namespace hd {

/// The groups in which a fit's signal stands far above that of their neighbours: another event's sweep crosses there.
std::vector<int> outlying_groups(const Fit& fit);

/// Puts a final fit into words. `noise` divides every S/N.
Event describe(const Band& band, const Patch& patch, const Fitter& fitter, const Fit& fit, const Boxcar& boxcar,
               float noise);

}  // namespace hd
