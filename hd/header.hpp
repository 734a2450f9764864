#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hd {

/// The dispersion constant, s MHz^2 cm^3 / pc.
inline constexpr double dispersion_constant = 4148.808;

/// Seconds by which `freq_mhz` lags `top_mhz`, for each unit of DM.
constexpr double delay_per_dm(double freq_mhz, double top_mhz) {
    return dispersion_constant * (1 / (freq_mhz * freq_mhz) - 1 / (top_mhz * top_mhz));
}

/// A UTC instant in two parts, because one double resolves an MJD only to 0.6 microseconds.
struct Epoch {
    std::int64_t mjd = 0;  ///< whole days
    double seconds = 0;    ///< since that day began; may exceed a day
};

/// The number of spectra of a stream, until it has ended.
inline constexpr std::int64_t endless = std::int64_t{1} << 48;

/// What an observation is, whatever format it came in.
struct Header {
    std::string file;    ///< as the user named it; the first file of several
    std::string format;  ///< "sigproc", "psrfits", "dada" or "array"
    std::string source_name;
    std::string telescope;
    std::optional<double> ra_deg, dec_deg;
    int beam = 0;
    Epoch start;                   ///< when sample 0 began
    double tsamp = 0;              ///< s
    std::vector<double> freq_mhz;  ///< channel centres in file order, which may be any order and spacing
    double channel_mhz = 0;        ///< the width of one channel, positive
    std::int64_t samples = 0;      ///< whole spectra, gaps included; or `endless`
    double removed_dm = 0;         ///< already taken out between the channels, as SIGPROC's refdm says
    double coherent_dm = 0;        ///< already taken out within each channel, as PSRFITS's CHAN_DM says
    bool barycentric = false;      ///< the samples were moved to the barycentre, and `start` is in TDB
    /// Only a time series has this: the bandwidth that was summed into its one channel, or 0 if it does not say.
    std::optional<double> summed_mhz{};

    [[nodiscard]] int channels() const { return static_cast<int>(freq_mhz.size()); }
    /// The DM by which the channels of a pulse of `dm` still lag each other in these data.
    [[nodiscard]] double dm_left(double dm) const { return dm - removed_dm; }
    /// The bandwidth whose power one value holds; 0 if it is unknown.
    [[nodiscard]] double value_mhz() const { return summed_mhz.value_or(channel_mhz); }
    [[nodiscard]] double seconds() const { return static_cast<double>(samples) * tsamp; }
};

}  // namespace hd
