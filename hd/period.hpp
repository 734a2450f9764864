#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hd/run.hpp"

namespace hd {

struct PeriodOptions {
    double min_period_s = 0.002;
    double max_period_s = 0;  ///< 0 is half the longest observation
    std::string telescope{};  ///< in place of the runs' own setting
    std::string column{};     ///< of a table's times, if it has none of the usual names
    std::int64_t threads = 0;
    /// Is told the share done, by one thread at a time. An exception ends the work, and nothing is written.
    std::function<void(double)> progress = [](double /*share*/) {};
};

/// A row of periods.csv, with that of rates.csv. What is not known is NaN.
struct SourcePeriod {
    std::string source;
    double period_s = NAN, period_error = NAN;
    std::int64_t pulses = 0;
    double chance = 1;    ///< at most this often would times without a period give one as convincing
    std::string clock{};  ///< "barycentric", "topocentric", or "table" where a table does not say
    double searched_s = NAN;
};

/// Looks for a period in the arrival times of each source, and writes what docs/bursts.md describes. An input is a run,
/// the folder of a fit, or a table. The most convincing source comes first.
std::vector<SourcePeriod> find_periods(std::span<const std::filesystem::path> inputs, const Destination& destination,
                                       const PeriodOptions& options);

}  // namespace hd
