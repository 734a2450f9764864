#pragma once

#include <span>
#include <vector>

#include "pipeline/analysis/completeness/population.hpp"

namespace hd::inject {

/// What became of some pulses. Those that were confused are in none of these figures.
struct Tally {
    std::int64_t injected = 0, found = 0;
    double ratios = 0, squared_ratios = 0;  ///< sums of measured over injected S/N, of those found

    void add(const Injection& injection);
    /// With Wilson's interval.
    [[nodiscard]] Estimate share_found() const;
    [[nodiscard]] Estimate recovered() const;
};

struct Bin {
    Range range;
    double centre = 0;
    Tally all;
    Tally measured;  ///< those whose S/N recovered is reported: all in a bin of S/N, and elsewhere the bright ones
};

/// Whether a pulse is so far above the threshold that being found says nothing of its noise.
inline bool is_bright(const Injection& injection, double threshold) { return injection.pulse.snr >= 2 * threshold; }

/// Equal bins over the range of a property.
std::vector<Bin> bins_of(const Property& property, const Completeness& completeness, double threshold);

/// The S/N at which `share` of the pulses are found, assuming only that the share does not fall as the S/N rises.
/// A limit that is not well inside the S/Ns tried is NaN, and then so is the value.
Estimate snr_at(double share, std::span<const Injection> injections);

}  // namespace hd::inject
