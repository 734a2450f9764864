#pragma once

#include <span>
#include <vector>

#include "pipeline/batch/survey/batch.hpp"
#include "pipeline/results/tables/summary.hpp"

namespace hd {

/// A stretch of a long observation that is searched by itself. It overlaps its neighbours by as much as a search
/// remembers and looks ahead.
struct Part {
    double start = 0, duration = 0;  ///< as in Settings
    double own_s = 0;                ///< from about here on, its results count and no longer those of the part before

    [[nodiscard]] Settings applied_to(Settings settings) const {
        settings.start = start;
        settings.duration = duration;
        return settings;
    }
};

/// Up to `wanted` parts of equal length, or none if the observation is better searched whole.
std::vector<Part> split(const Header& header, const Settings& settings, std::int64_t wanted);

/// Searches a part, whose settings are the provenance's. Unlike a whole observation, it may be masked throughout.
void search_part(const Provenance& provenance, const Slot& slot);

/// Makes the results of the whole observation from the folders of its parts' results.
void stitch(std::span<const Part> parts, std::span<const std::filesystem::path> folders, const Provenance& provenance,
            const Slot& slot);

}  // namespace hd
