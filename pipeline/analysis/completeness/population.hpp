#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "hd/inject.hpp"

namespace hd::inject {

/// A property in which the pulses may differ. Its flag, column, bins and plot all come from this.
struct Property {
    std::string_view flag, column;
    std::string_view label;  ///< of an axis
    std::string_view unit, help, fallback;
    std::optional<Range> Population::* range;
    double Pulse::* value;
    bool logarithmic;  ///< drawn and binned evenly in the logarithm, unless its range begins at 0
    double least, most;

    [[nodiscard]] Range range_in(const Population& population) const { return (population.*range).value_or(Range{}); }
    [[nodiscard]] bool varies_in(const Population& population) const {
        return range_in(population).high > range_in(population).low;
    }
    [[nodiscard]] bool is_logarithmic(Range over) const { return logarithmic && over.low > 0; }
    /// The value that lies a share from 0 to 1 of the way through a range.
    [[nodiscard]] double at(Range over, double share) const;
};

inline constexpr auto properties = std::to_array<Property>({
    {"snr", "snr", "Injected S/N", "", "ideal S/N", "0.6 to 4 times the threshold", &Population::snr, &Pulse::snr, true,
     1e-3, 1e6},
    {"dm", "dm", "DM (pc cm⁻³)", "pc/cm^3", "dispersion measure",
     "those searched, as far as the sweep fits in half the data", &Population::dm, &Pulse::dm, false, 0, 1e6},
    {"width", "fwhm_s", "Intrinsic width (s)", "s", "FWHM before smearing", "one sample to 0.02 s", &Population::fwhm_s,
     &Pulse::fwhm_s, true, 0, 1e3},
    {"bandwidth", "band_fwhm_mhz", "Bandwidth (MHz)", "MHz", "FWHM of a Gaussian spectrum", "a flat one",
     &Population::band_fwhm_mhz, &Pulse::band_fwhm_mhz, true, 1e-6, 1e7},
    {"centre", "band_centre_mhz", "Centre frequency (MHz)", "MHz", "its centre", "anywhere in the band",
     &Population::band_centre_mhz, &Pulse::band_centre_mhz, false, 1e-3, 1e7},
    {"scattering", "scattering_s", "Scattering time (s)", "s", "scattering time at mid-band", "none",
     &Population::scattering_s, &Pulse::scattering_s, true, 0, 1e3},
    {"drift", "drift_mhz_per_s", "Drift (MHz/s)", "MHz/s", "drift (negative if downwards)", "none",
     &Population::drift_mhz_per_s, &Pulse::drift_mhz_per_s, false, -1e15, 1e15},
});

/// An observation's frequencies, and the stretch of it that is searched.
struct SearchedData {
    SearchedData(const Header& header, const Settings& settings);

    double bottom_mhz, top_mhz, channel_mhz, tsamp;
    double start_s, seconds;

    /// Where a pulse has nearly all its S/N, MHz.
    [[nodiscard]] Range band(const Pulse& pulse) const;
    /// How wide it is once dedispersed.
    [[nodiscard]] double width_s(const Pulse& pulse) const;
    [[nodiscard]] double arrival_s(const Pulse& pulse, double freq_mhz) const;
    /// When its sweep enters and leaves its band.
    [[nodiscard]] Range crossing(const Pulse& pulse) const;
};

/// Throws ConfigError for a population that cannot be drawn.
void validate(const Population& population);

/// `population`, with the ranges that it leaves open set to suit an observation.
Population with_defaults(Population population, const SearchedData& searched, const Settings& settings);

/// Draws `count` pulses of a complete population, spread over the data, and deals them into as few passes as their
/// spacing allows. They come in the order of their passes.
std::vector<Injection> draw(const Population& population, const SearchedData& searched, std::int64_t count,
                            std::uint64_t seed);

}  // namespace hd::inject
