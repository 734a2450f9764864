#pragma once

#include <span>
#include <vector>

#include "hd/inject.hpp"

namespace hd::inject {

/// A pulse's fluence as a mean over the whole band, Jy ms.
double fluence_jy_ms(const Pulse& pulse, const Header& header, const Radiometer& radiometer);

/// The share that would be found if pulses of all the shapes tried had one fluence.
///
/// Pulses are drawn by S/N, so those of one fluence are no fair sample of the shapes. Instead each shape is given the
/// S/N that the fluence would give it, and the share found at that S/N among shapes of about its own fluence per S/N.
class FluenceCompleteness {
public:
    explicit FluenceCompleteness(const Completeness& completeness);

    /// The fluences over which the share can change.
    [[nodiscard]] Range range() const { return range_; }
    [[nodiscard]] Estimate share_at(double fluence) const;
    /// `snr` is where that share is found. The interval is at least as wide as its own, in proportion: resampling
    /// cannot tell how often a pulse is missed at an S/N where none was.
    [[nodiscard]] Estimate fluence_at(double share, const Estimate& snr) const;

private:
    /// Shapes of like fluence per S/N, as one resampling weighs them.
    struct Group {
        std::vector<std::pair<double, double>> steps;   ///< an S/N, and the share found from there up
        std::vector<std::pair<double, double>> shapes;  ///< fluence per S/N, and weight
    };
    using Sample = std::vector<Group>;

    static double share_in(const Sample& sample, double fluence);
    [[nodiscard]] Estimate over_samples(const std::function<double(const Sample&)>& value_of) const;

    std::vector<Sample> samples_;  ///< the pulses as they are, and then resampled
    Range range_{HUGE_VAL, 0};
};

struct FluenceShare {
    double fluence_jy_ms = 0;
    Estimate share;
};

/// Evenly spaced in the logarithm. Empty without a radiometer, or unless the S/Ns tried span the change.
std::vector<FluenceShare> fluence_curve(const Completeness& completeness);

}  // namespace hd::inject
