// What a fit's picture says for and against its being a pulse from the sky.
#pragma once

#include "hd/records.hpp"
#include "pipeline/search/measure/fit.hpp"

namespace hd {

/// A final fit, and the picture that it was made on.
struct Fitted {
    const Band& band;
    const Freedom& freedom;
    const Pictures& pictures;
    const Picture& picture;  ///< the clean or a restored one
    const Fitter& fitter;
    const Fit& fit;
    const Boxcar& boxcar;
};

/// Puts a fit into words, with its rivals: no dispersion, and a straight sweep. `noise` divides every S/N.
Event describe(const Fitted& fitted, float noise);

/// What stands out in the picture once the fit is taken off, at about its DM and width, the brightest first.
std::vector<Guess> find_neighbours(const Fitted& fitted);

}  // namespace hd
