#pragma once

// A burst is a sum of components. In the channel at f, each is a Gaussian in time that arrives at
//     arrival + K DM (f^-2 - pivot^-2) + slope (f - pivot)
// with the area exp(log_area + tilt x + curvature x^2), where x = (f - pivot) / band. That is a Gaussian spectrum, a
// flat one, or very nearly a power law. It is smeared within the channel, scattered, and averaged over each sample.

#include <span>
#include <vector>

#include "pipeline/analysis/bursts/grid.hpp"
#include "pipeline/analysis/bursts/profile.hpp"

namespace hd::bursts {

inline constexpr double fwhm_sigmas = 2.3548200450309493;

struct Component {
    double pivot_mhz = 0, band_mhz = 0;  ///< not fitted: they only keep the other parameters apart
    double log_area = 0;                 ///< of the noise of one sample, times seconds
    double tilt = 0, curvature = 0;
    double arrival_s = 0;  ///< from the start of the file
    double log_sigma = 0;  ///< of seconds
    double slope = 0;      ///< s/MHz

    [[nodiscard]] double area(double freq_mhz) const;
    /// Moves the pivot, and leaves the component as it is.
    void pivot_at(double freq_mhz, double dm_left);
};

struct Model {
    std::vector<Component> components;
    double dm = 0;
    double log_scatter = 0;  ///< of seconds, in the middle of the band
    double coherent_dm = 0;  ///< not fitted: the DM at which the channels smear nothing

    bool dm_known = false;
    bool sloped = false;  ///< each component has its own slope, and these take the place of a free DM
    bool scattered = false;
    bool smeared = true;  ///< or else the data were dedispersed coherently, whatever their header says
    /// Scintillation: all components share a gain in each row, which scatters about 1 by this much.
    double modulation = 0;

    [[nodiscard]] bool fits_dm() const { return !dm_known && !sloped; }
    [[nodiscard]] double scatter_s() const;
    /// The fitted members: those of each component in turn, and then the DM and the scattering.
    [[nodiscard]] std::vector<double*> parameters();

    /// When a component is at a frequency, followed to the highest channel along `along_dm`.
    [[nodiscard]] double time_s(const Component& component, double freq_mhz, const Grid& grid, double along_dm) const;
    /// A component in one row. Its centre counts from the start of that row's first bin.
    [[nodiscard]] Shape shape(const Component& component, const Grid& grid, const Grid::Row& row) const;
    /// The deviation in time that smearing and sampling add at a component's pivot.
    [[nodiscard]] double instrument_s(const Component& component, const Grid& grid) const;
    /// A component's deviation in time as it was recorded, but for scattering.
    [[nodiscard]] double sigma_s(const Component& component, const Grid& grid) const;
    /// Its FWHM as it was recorded, roughly.
    [[nodiscard]] double width_s(const Component& component, const Grid& grid) const;
    [[nodiscard]] double tail_s(const Component& component, const Grid& grid) const;
};

/// How well a model fits a grid, once each row has the baseline and the gain that suit it best.
struct Evaluation {
    /// The products of a row's model with its data and with itself, in units of the noise.
    struct RowSums {
        double data = 0, model = 0;

        [[nodiscard]] double gain(double modulation) const;
        [[nodiscard]] double gain_variance(double modulation) const;
        [[nodiscard]] double cost(double modulation) const;
    };

    double cost = 0;  ///< -2 log likelihood, less that of no burst: chi-squared, where there is no scintillation
    std::vector<double> normal;    ///< [parameter][parameter]: J'J
    std::vector<double> gradient;  ///< [parameter]: J'r
    std::vector<RowSums> rows;
    std::vector<double> products;  ///< [component][component]; the diagonal has each one's squared S/N
    std::vector<double> mean_mhz;  ///< [component], weighted by squared S/N
};

/// `noise` is the variance of the data over that which the grid's weights stand for.
Evaluation evaluate(const Model& model, const Grid& grid, double noise);

/// A model on a grid. Both are [row][bin].
struct Rendering {
    std::vector<float> model, residual;
};

Rendering render(const Model& model, const Grid& grid, std::span<const Evaluation::RowSums> rows);

}  // namespace hd::bursts
