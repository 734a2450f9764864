// What a fit's picture says for and against its being a pulse from the sky.
#pragma once

#include "hd/records.hpp"
#include "pipeline/search/measure/fit.hpp"

namespace hd {

/// A fit's pulse in one row, as a Gaussian of the same centroid and spread, with a peak of 1. In bins.
struct Bell {
    float centre, sigma;

    [[nodiscard]] Bins within(float sigmas, int bins) const { return Bins::around(centre, sigmas * sigma, bins); }
    /// Writes its values in `span`, with its variance widened by a factor, to those bins of `row`.
    void draw(Bins span, float variance_factor, float* row) const {
        kernels::cpu::fill_bell(centre - static_cast<float>(span.first), sigma * std::sqrt(variance_factor),
                                std::span(row + span.first, span.size()));
    }
};

/// A final fit, and the picture that it was made on.
struct Fitted {
    const Band& band;
    const Freedom& freedom;
    const Pictures& pictures;
    const Picture& picture;  ///< the clean or a restored one
    const Fitter& fitter;
    const Fit& fit;
    const Boxcar& boxcar;
    std::vector<Bell> bells = find_bells();  ///< [row]

    [[nodiscard]] std::vector<Bell> find_bells() const;
};

/// A picture without the pulse, each row at its own amplitude. With `doubt`, what is left under it is weighed
/// down as the model's error asks.
Picture residual(const Fitted& f, Picture left, bool doubt);

/// Puts a fit into words, with its rivals: no dispersion, and a straight sweep. `noise` divides every S/N.
Event describe(const Fitted& fitted, float noise);

/// What stands out in the picture once the fit is taken off, at about its DM and width, the brightest first.
std::vector<Guess> find_neighbours(const Fitted& fitted);

}  // namespace hd
