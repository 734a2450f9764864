#pragma once

#include <utility>
#include <vector>

#include "kernels/cpu/respond.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/search/measure/look.hpp"

namespace hd {

/// A pulse's shape in time: a Gaussian, perhaps smeared within each channel by its DM, perhaps with a scattering tail.
struct Shape {
    double time = 0;  ///< s; the Gaussian's centre, in the highest channel
    double dm = 0;
    double sigma_s = 0;
    double scatter_s = 0;  ///< at the middle of the whole band; it scales as f^-4
    bool smeared = true;
};

/// A shape, and the spectrum that goes best with it. Vectors are [coarse channel].
struct Fit {
    Shape shape;
    std::vector<float> spectrum;  ///< relative amplitudes; all 1 for the full band
    bool full_band = true;
    Interval band;  ///< the boxcar in frequency that is nearest to the spectrum
    float snr = 0;
    std::vector<float> signal, variance;  ///< of each coarse channel's response to the shape

    [[nodiscard]] int middle() const { return (band.first + band.end) / 2; }
    /// Of one coarse channel alone.
    [[nodiscard]] float snr_of(std::size_t c) const {
        return variance[c] > 1e-6F ? signal[c] / std::sqrt(variance[c]) : 0;
    }
    /// Of the whole template.
    [[nodiscard]] float total_variance() const;
    /// The mean and the scatter of the delay, weighted as the S/N is.
    [[nodiscard]] std::pair<double, double> delay_moments(const Band& channels) const;
};

/// The best boxcar in time along a fit's sweep.
struct Boxcar {
    double time = 0, width = 0;  ///< s
    float snr = 0;
    float any_band_snr = 0;  ///< with its band chosen freely as well
};

/// Fits shapes to a picture that has a row for each coarse channel, by climbing from a start that is within about a
/// width of the best. The squared S/N is twice the logarithm of the likelihood. It is for one thread.
class Fitter {
public:
    Fitter(const Picture& picture, const Band& band, const Freedom& freedom);

    [[nodiscard]] Fit start_from(const Guess& guess, bool smeared) const;

    /// With `flat`, only the full band is tried. A `rough` fit takes half the time, and serves as a start.
    [[nodiscard]] Fit improve(Fit fit, bool flat, bool rough) const;

    /// Sets the fit's responses, and its S/N with the spectrum that it has. `late`, if given, delays each row, in bins.
    void respond(Fit& fit, bool all_rows = true, std::span<const float> late = {}) const;

    [[nodiscard]] Boxcar boxcar(const Fit& fit) const;

    /// The pulse's standard deviation in time, and the time by which its centroid follows the sweep, in a row.
    [[nodiscard]] double spread(const Shape& shape, int row) const;
    [[nodiscard]] double tail(const Shape& shape, int row) const { return shape.scatter_s * scatter_scale(row); }
    /// Where the sweep passes a row, in bins.
    [[nodiscard]] float arrival(const Shape& shape, int row) const;

private:
    [[nodiscard]] double smear(const Shape& shape, int row) const;
    /// A row's scattering time over that at the middle of the band.
    [[nodiscard]] float scatter_scale(int row) const {
        return rows_[row / kernels::cpu::response_rows].scatter[row % kernels::cpu::response_rows];
    }
    void climb(Fit& fit, int rounds, double reach) const;
    void choose_spectrum(Fit& fit) const;
    void try_scattering(Fit& fit) const;
    void try_unsmeared(Fit& fit) const;

    const Picture& picture_;
    const Band& band_;
    Freedom freedom_;
    mutable Aligned<kernels::cpu::ResponseRows> rows_;  ///< they fill with the bins that the fits come to
};

}  // namespace hd
