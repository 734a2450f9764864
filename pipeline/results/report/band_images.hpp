#pragma once

#include <vector>

#include "pipeline/results/report/image.hpp"
#include "pipeline/results/report/shown_runs.hpp"

namespace hd::report {

/// The state of an observation's band. Both are empty for another tool's table.
struct BandImages {
    explicit BandImages(const Observation& observation);

    Image mask;  ///< the share of each cell that was left out, by seconds from the start of the file and MHz
    /// The bandpass, by rising frequency, with neighbouring channels averaged. A level is NaN where it is not known.
    std::vector<float> freq_mhz, level;
};

}  // namespace hd::report
