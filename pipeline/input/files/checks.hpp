#pragma once

#include <spdlog/fmt/fmt.h>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hd/source.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/time/utc.hpp"

namespace hd::input {

inline constexpr std::int64_t max_channels = 1 << 20;
inline constexpr std::int64_t max_products = 4;
/// Of a whole observation, gaps included. It keeps every bit position well inside 64 bits.
inline constexpr std::int64_t max_bytes = std::int64_t{1} << 52;

/// Refuses dimensions beyond the limits. Call it before anything is sized from them.
void check_dimensions(std::string_view name, std::int64_t channels, std::int64_t products, std::int64_t bits);

/// Refuses a sample time, start or frequencies that cannot be searched. It does not look at header.samples.
void check_axes(const Header& header);

/// The centres of evenly spaced channels.
std::vector<double> even_channels(double first_mhz, double step_mhz, std::int64_t channels);

/// The median distance between neighbours in frequency; 0 for one channel.
double typical_spacing(std::vector<double> freq_mhz);

/// Whether `freq_mhz` is even_channels(first, step) to within `tolerance_mhz`.
bool evenly_spaced(std::span<const double> freq_mhz, double step_mhz, double tolerance_mhz);

/// The start that a header gives as an MJD. Refuses one that no recording has.
Epoch start_at(std::string_view name, double mjd);

/// A DM that a header says was removed from the data. Writers mark none with 0, a negative number or NaN.
double stated_dm(std::string_view name, std::optional<double> dm);

/// The number of whole spectra in `bytes`. Logs a last one that is cut short, and refuses if there are none.
std::int64_t whole_spectra(const Header& header, const Packing& packing, std::int64_t bytes);

void warn_of_barycentring(std::string_view name);

/// Refuses a file in which another header begins at byte `at`.
[[noreturn]] void refuse_concatenated(const File& file, std::int64_t at);

/// Logs the spectra that are missing within an observation, and refuses more than a day of them.
void check_gaps(const Header& header, double missing_samples);

/// No format of time series has a field for the bandwidth that was summed, so hodr puts this note in one for free text.
inline constexpr std::string_view summed_label = "Bandwidth summed (MHz)";
std::string summed_note(double mhz);

/// Header::summed_mhz, from the value of that note or else from the channels that a series was made of. One channel
/// tells nothing: other tools keep the filterbank's width for it.
double summed_band(std::string_view noted, double channels, double channel_mhz);

}  // namespace hd::input
