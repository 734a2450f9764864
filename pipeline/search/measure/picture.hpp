#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "hd/records.hpp"
#include "kernels/cpu/pictures.hpp"
#include "pipeline/base/aligned.hpp"
#include "pipeline/search/measure/constants.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

/// Where a picture lies in the data.
struct Frame {
    int level = 0;
    double bin_s = 0;
    double dm = 0;
    std::int64_t first = 0;  ///< the first bin, in samples of the level, in the highest channel
    int bins = 0;
    std::int64_t valid_first = 0, valid_end = 0;  ///< samples of the level outside these are left out
    std::int64_t oldest = 0;                      ///< so are those before this, at the top of the band,
    double kept_slope = 0;                        ///< and before so many more for each unit of delay
    int first_channel = 0, end_channel = 0;       ///< coarse ones
    int per = 1;                                  ///< coarse channels in each of its rows
    bool projects = true;                         ///< whether the loud spectra are taken out
    bool weighs = true;                           ///< whether cleaning has come so far

    [[nodiscard]] int rows() const { return kernels::divide_up(end_channel - first_channel, per); }
    [[nodiscard]] double time_of(double bin) const { return (static_cast<double>(first) + bin) * bin_s; }
    [[nodiscard]] float bin_of(double time) const {
        return static_cast<float>(time / bin_s - static_cast<double>(first));
    }
};

/// The nearest whole number of bins, up to far more than any picture has. Unlike std::lround, it is inlined.
template <class Real>
int nearest(Real bins) {
    return static_cast<int>(kernels::bounded<Real>(bins + std::copysign(Real{0.5}, bins), -1e6, 1e6));
}

/// Bins [first, end) of every row.
struct Bins {
    int first = 0, end = 0;

    /// Those within `reach` of `centre`, as far as there are any.
    static Bins around(float centre, float reach, int bins);
    [[nodiscard]] int size() const { return end - first; }
};

/// A dedispersed picture. A value is a weighted sum of channels of unit noise. Its weight is the sum of their weights,
/// and so is both its variance and what a signal of one sigma in each would give.
struct Picture {
    Frame frame;
    int rows = 0, bins = 0;
    Aligned<float> values, weights;  ///< [row][bin]
    std::vector<float> delay;        ///< [row]: its mean

    [[nodiscard]] std::size_t offset(int row) const { return static_cast<std::size_t>(row) * bins; }
    [[nodiscard]] kernels::cpu::Cells cells(int first_row, int end_row) const {
        return {values.data() + offset(first_row), weights.data() + offset(first_row), end_row - first_row, bins};
    }

    struct Sum {
        float value = 0, weight = 0;

        [[nodiscard]] float snr() const { return weight > 0 ? value / std::sqrt(weight) : 0; }
    };
    [[nodiscard]] Sum sum(int first_row, int end_row, Bins span) const;
    [[nodiscard]] float weight(int first_row, int end_row, Bins span) const;

    /// Weighs down what a pulse that is already known covers, by as much as it stands above the noise.
    void leave_out(const Event& event);

    /// Takes off the level that a pulse in `pulse` stands on, where it is real: that of the band, then of each slice.
    /// That of the band is `expected` amid interference, which raised the means of the channels and has been taken out.
    void subtract_baseline(Bins pulse, bool expected);
};

/// Boxcars of one width in the sum of some rows. Number i begins at bin i.
struct BoxSums {
    BoxSums(const Picture& picture, int first_row, int end_row, int width);

    int count;
    float fullest = 0;  ///< the highest weight of one bin
    std::array<float, noise_bins> values{}, weights{};
};

/// Makes `clean` like `plain` within `span`, in each row that is quiet on both sides of it, and not far louder within
/// it than the rows beside it. So what follows this sweep comes back, and interference does not.
void restore(Picture& clean, const Picture& plain, Bins span, float width);

/// One place in the data, twice.
struct Pictures {
    /// `noise` divides all the values.
    Pictures(const Frame& frame, std::span<const kernels::CutSums> sums, const Band& band, float noise);

    Picture clean;       ///< as the cleaning would have it, with all that is loud weighed down
    Picture plain;       ///< as it came, but for the noise that was learnt
    Picture restored{};  ///< empty, unless a final fit needs `clean` both as it is and restored

    /// The share of the weight that the cleaning took.
    [[nodiscard]] float clipped(int first_row, int end_row, Bins span) const;
    /// The same, of all but `pulse`.
    [[nodiscard]] float clipped_around(int first_row, int end_row, Bins pulse) const;

    /// The bins of a pulse in these rows, with its wings and tail as far as they can be seen.
    [[nodiscard]] Bins reach_of(float centre, float width, int first_row, int end_row) const;
};

}  // namespace hd
