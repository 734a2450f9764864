#pragma once

#include <filesystem>
#include <string>

#include "pipeline/results/report/candidate_images.hpp"

namespace hd::plot {

inline const std::string dm_label = "DM (pc cm⁻³)";
inline const std::string frequency_label = "Frequency (MHz)";

/// One column of a journal wide: the profile, the spectrum, the DM-time picture, the sweep as it was recorded, and
/// the fitted values.
void draw_candidate(const std::filesystem::path& path, double dpi, const report::Observation& observation,
                    const report::Row& row, const report::CandidateImages& images);

/// Two columns wide: DM against time and the t-SNE map; for one observation also its mask and bandpass.
void draw_overview(const std::filesystem::path& path, double dpi, const report::ShownRuns& runs);

}  // namespace hd::plot
