#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/radiometer.hpp"
#include "hd/run.hpp"
#include "hd/simulate.hpp"

namespace hd {

/// `data` with pulses added as they are read, in its own packing, and the same however the reads are cut. Their S/N is
/// in units of the noise that each channel has at the time; lost spectra and dead channels stay as they are.
/// `seed` settles the rounding to whole levels. `data` must outlive the result. Throws ConfigError.
std::unique_ptr<Source> with_pulses(const Source& data, std::span<const Pulse> pulses, std::uint64_t seed = 1);

/// From `low` to `high`, which may be equal.
struct Range {
    double low = 0, high = 0;
};

/// The pulses to try. docs/inject.md gives their distributions, and what stands in for a range that is not set.
struct Population {
    std::int64_t count = 1000;
    std::uint64_t seed = 1;
    double spacing_s = 0;  ///< the least time between the pulses of one search; 0 is automatic
    std::optional<Range> snr{}, dm{}, fwhm_s{}, band_fwhm_mhz{}, band_centre_mhz{}, scattering_s{}, drift_mhz_per_s{};
    std::optional<Radiometer> radiometer{};  ///< if set, the pulses and the completeness are also given in Jy ms
};

/// What became of one pulse.
struct Injection {
    enum class Fate : std::uint8_t {
        found,
        rejected,  ///< by the sifting
        missed,
        confused,  ///< the data already have a candidate there, so it counts neither way
    };

    std::size_t observation = 0;
    int pass = 0;  ///< the search of that observation in which it was, from 1
    Pulse pulse;
    Fate fate = Fate::missed;
    Candidate candidate{};       ///< if it was found or rejected; without its cut-out
    double fluence_jy_ms = NAN;  ///< a mean over the whole band
};

/// A value with its 95 % confidence interval. What the pulses cannot tell is NaN.
struct Estimate {
    double value = 0, low = 0, high = 0;
};

/// What a search can find in some observations.
struct Completeness {
    Population population;  ///< with the ranges that were used
    std::vector<Outcome> observations;
    std::vector<Injection> injections;
    Estimate share_found;
    Estimate snr_50, snr_90;  ///< the S/N at which 50 and 90 % are found
    Estimate recovered;       ///< mean measured over injected S/N, of those found that had twice the threshold or more
    Estimate fluence_50{NAN, NAN, NAN}, fluence_90{NAN, NAN, NAN};  ///< Jy ms; likewise, if there is a radiometer
};

/// How far measure_completeness() has come. Pass 0 searches an observation as it is.
struct InjectionProgress {
    double share = 0;  ///< of the pulses
    int pass = 0, passes = 0;
};

/// Searches files, or folders of them, with pulses added, as often as it takes, and writes what docs/inject.md
/// describes. Of several observations, one that cannot be searched is logged and the rest go on. An exception from
/// `progress` ends the work.
Completeness measure_completeness(std::span<const std::filesystem::path> files, const Settings& settings,
                                  const Population& population, const Destination& destination,
                                  const std::function<void(const InjectionProgress&)>& progress = {});

}  // namespace hd
