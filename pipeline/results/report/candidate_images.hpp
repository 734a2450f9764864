#pragma once

#include <span>
#include <vector>

#include "pipeline/results/report/image.hpp"
#include "pipeline/results/report/shown_runs.hpp"

namespace hd::report {

/// A candidate's pictures, made from its cut-out, and empty if it has none. Times are in ms from its centre. Values
/// are in units of the noise that was measured for it. Fainter candidates get coarser cells, so that they show.
struct CandidateImages {
    Image spectrum;              ///< dedispersed, by MHz
    std::vector<float> profile;  ///< [spectrum's column]: the sum over the candidate's band
    Image dm_time;               ///< boxcar S/N in its band, by DM, with times taken at the middle of that band's sweep
    Image recorded;  ///< neither dedispersed nor cleaned, by MHz; times are from its arrival in the highest channel
    std::vector<float> sweep_ms;  ///< [recorded's edge]: when the fitted sweep passes it
    double aside_ms = 0;          ///< how far to either side of that a line hides nothing of it
};

/// Of these rows of the runs, in the same order.
std::vector<CandidateImages> candidate_images(const ShownRuns& runs, std::span<const std::size_t> rows);

}  // namespace hd::report
