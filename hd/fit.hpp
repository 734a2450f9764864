#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/radiometer.hpp"
#include "hd/run.hpp"

namespace hd {

/// A value and its standard error. What is not known is NaN.
struct Fitted {
    double value = NAN, error = NAN;
};

/// A row of components.csv. docs/bursts.md defines each member.
struct FittedComponent {
    Fitted time_s;
    double infinite_error_s = NAN;  ///< of that time once it is followed to infinite frequency
    Fitted fwhm_s, centre_mhz, band_mhz, fluence_jy_ms;
    double snr = 0;
    Fitted arrival_s;        ///< from the start of the file, at arrival_mhz
    double arrival_mhz = 0;  ///< where the time depends least on the DM
};

/// A row of bursts.csv.
struct FittedBurst {
    std::size_t observation = 0;
    std::int64_t id = 0;                        ///< of its brightest candidate
    std::vector<FittedComponent> components{};  ///< in time order; none if the data did not bear a fit
    Fitted dm_structure{}, scatter_s{}, drift_mhz_per_ms{}, duration_s{}, fluence_jy_ms{}, peak_jy{};
    double snr = NAN;
    double saturated_share = NAN;
};

/// The pictures of data, model and residual. What is 0 or not set is chosen for each burst.
struct BurstPictureOptions {
    std::string format = "png";  ///< or "pdf" or "svg"; "none" draws nothing
    double dpi = 150;
    std::optional<double> dm{};
    double seconds = 0;  ///< shown, about the middle of the burst
    double low_mhz = 0, high_mhz = 0;
    std::int64_t bin_samples = 0, bin_channels = 0;
};

struct FitOptions {
    std::optional<double> dm{};  ///< the source's, if it is known. Candidates at quite another DM are then left out
    std::optional<Radiometer> radiometer{};
    std::string telescope{};              ///< in place of the runs' own setting
    std::vector<std::int64_t> ids{};      ///< if any, only the bursts of these candidates, accepted or not
    NamedIds named_ids{};                 ///< likewise
    double min_snr = 0;                   ///< only bursts with a candidate as bright
    std::filesystem::path data_folder{};  ///< where the data files, or a live run's cuts, are now
    bool mask = true;                     ///< leave out what the cleaning masked, as well as what the user did
    std::int64_t threads = 0;
    BurstPictureOptions pictures{};
    /// Is told the share done, by one thread at a time. An exception ends the work, and nothing is written.
    std::function<void(double)> progress = [](double /*share*/) {};
};

struct FittedRuns {
    std::vector<Outcome> observations;
    std::vector<FittedBurst> bursts;
};

/// Fits the accepted candidates of stored runs in the data that were searched, and writes what docs/bursts.md
/// describes. The failure of the only observation is thrown; one of several is logged, and the rest go on.
FittedRuns fit_bursts(std::span<const std::filesystem::path> runs, const Destination& destination,
                      const FitOptions& options);

}  // namespace hd
