#pragma once

#include "hd/settings.hpp"

namespace hd::bench {

/// What the device does when it has nothing else to do, measured with the search's simplest kernels.
struct Limits {
    double read = 0;    ///< bytes a second from host memory to where the search wants them
    double memory = 0;  ///< bytes a second read and written in the device's memory
    double sums = 0;    ///< additions of 16-bit samples a second, of aligned rows that are in the cache
};

Limits measure_limits(const Settings& settings);

}  // namespace hd::bench
