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

/// A fit's pulse in one row, as a Gaussian of the same centroid and spread, with a peak of 1. In bins.
struct Bell {
    float centre, sigma;

    Bell(const Fitted& f, int row)
        : centre(f.fitter.arrival(f.fit.shape, row) +
                 static_cast<float>(0.8 * f.fitter.tail(f.fit.shape, row) / f.picture.frame.bin_s)),
          sigma(static_cast<float>(f.fitter.spread(f.fit.shape, row) / f.picture.frame.bin_s)) {}

    [[nodiscard]] float at(int bin, float variance_factor = 1) const {
        return std::exp(-square((static_cast<float>(bin) + 0.5F - centre) / sigma) / (2 * variance_factor));
    }
    [[nodiscard]] Bins within(float sigmas, int bins) const { return Bins::around(centre, sigmas * sigma, bins); }
};

/// A picture without the pulse, each row at its own amplitude. With `doubt`, what is left under it is weighed
/// down as the model's error asks.
Picture residual(const Fitted& f, Picture left, bool doubt);

/// Puts a fit into words, with its rivals: no dispersion, and a straight sweep. `noise` divides every S/N.
Event describe(const Fitted& fitted, float noise);

/// What stands out in the picture once the fit is taken off, at about its DM and width, the brightest first.
std::vector<Guess> find_neighbours(const Fitted& fitted);

}  // namespace hd
