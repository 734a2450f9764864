#pragma once

// The arrival times of each source, from runs or from tables.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/period.hpp"

namespace hd::periods {

struct Arrival {
    Epoch time;  ///< as recorded; a table's plain seconds count from MJD 0
    std::optional<Epoch> barycentric{};
    std::string file{};
    int clock = 0;            ///< 0 for dates; each other has a zero of its own
    std::size_t session = 0;  ///< shared by those between which the source was watched without a break
    double session_s = 0;     ///< how long that lasted
};

struct SourceArrivals {
    std::string name;
    std::vector<Arrival> arrivals{};  ///< in order of clock and time
    bool topocentric = false;         ///< `time` is known to be
    double resolution_s = 0;          ///< to which the times are rounded
    double searched_s = NAN;
};

/// Of each source that repeats.
std::vector<SourceArrivals> arrivals_in_runs(std::span<const std::filesystem::path> runs, const PeriodOptions& options);

/// Throws InputError.
std::vector<SourceArrivals> arrivals_in_tables(std::span<const std::filesystem::path> tables,
                                               const PeriodOptions& options);

}  // namespace hd::periods
