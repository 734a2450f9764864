#pragma once

#include <vector>

#include "pipeline/base/statistics.hpp"
#include "pipeline/search/measure/look.hpp"
#include "pipeline/search/measure/patch.hpp"

namespace hd {

/// A pulse's shape in time: a Gaussian, smeared within each channel by its DM, with a scattering tail.
struct Shape {
    double time = 0;  ///< s; the Gaussian's centre, in the highest channel
    double dm = 0;
    double sigma_s = 0;
    double scatter_s = 0;  ///< at the middle of the whole band; it scales as f^-4
};

/// A shape, and the spectrum that goes best with it. Vectors are [group].
struct Fit {
    Shape shape;
    std::vector<float> spectrum;  ///< relative amplitudes; all 1 for the full band
    bool full_band = true;
    Run band;  ///< the boxcar in frequency that is nearest to the spectrum
    float snr = 0;
    float flat_snr = 0;                   ///< of the same shape over the full band
    std::vector<float> signal, variance;  ///< of each group's response to the shape

    /// The mean and the scatter of the delay, weighted as the S/N is.
    [[nodiscard]] std::pair<double, double> delay_moments(const Band& channels) const;
};

/// The best boxcar in time along a fit's sweep.
struct Boxcar {
    double time = 0, width = 0;  ///< s
    float snr = 0;
    float any_band_snr = 0;  ///< with its band chosen freely as well
};

/// A sub-band pays for its further trials: it must beat the full band by this much in squared S/N, and the threshold
/// by sub_band_margin.
inline constexpr float sub_band_gain = 8;
inline constexpr float sub_band_margin = 0.4F;

/// The pulse should be some 6 to 12 bins wide in a picture of this length, with a row for each group.
inline constexpr int fit_bins = 128;

/// Fits shapes to one picture, by climbing from a start that is within about a width of the best.
class Fitter {
public:
    struct Freedom {
        int bands = 1;  ///< the narrowest band is about half this share of the whole
        double dm_min = 0, dm_max = 0;
        double width_max = 0;
        float scatter_from = 0;  ///< the S/N from which a tail is tried
    };

    /// `patch` must outlive it.
    Fitter(const Patch& patch, const Band& band, const Freedom& freedom);

    [[nodiscard]] Fit start_from(const Guess& guess) const;
    /// With `flat`, only the full band is tried. A `rough` fit takes half the time, and serves as a start.
    Fit improve(Fit fit, bool flat, bool rough);
    /// Sets the fit's responses, and its S/N with the spectrum that it has.
    void respond(Fit& fit, bool all_groups = true);
    [[nodiscard]] Boxcar boxcar(const Fit& fit) const;

    /// The pulse's standard deviation in time, in seconds, in a group.
    [[nodiscard]] double spread(const Shape& shape, int group) const;

private:
    void climb(Fit& fit, int rounds, double reach);
    void choose_spectrum(Fit& fit) const;
    void try_scattering(Fit& fit);

    const Patch& patch_;
    const Band& band_;
    Freedom freedom_;
    int stride_;
    std::vector<float> values_, weights_;  ///< [bin][stride_]
    std::vector<float> rounding_;          ///< [group]: bins by which rounding its channels' delays left it late
};

/// How a group's scattering time compares with that at the middle of the band.
double scatter_scale(const Band& band, int group);

}  // namespace hd
