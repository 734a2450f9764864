#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "pipeline/survey/sky.hpp"

namespace hd::beams {

/// The beams that observe together, as far as they are known.
class Pointing {
public:
    /// Beams that there are, or 0 if that is not known.
    int beams = 0;

    /// One within an arcsecond of another is taken for the same.
    void add(const Direction& position);

    /// The median distance from a position to the nearest other; nothing unless there are two.
    [[nodiscard]] std::optional<double> spacing_deg() const { return spacing_deg_; }

private:
    std::vector<Direction> positions_;
    std::vector<double> nearest_deg_;
    std::optional<double> spacing_deg_;
};

/// Positions by beam number, from a table that docs/coincide.md describes. Throws InputError.
std::map<int, Direction> read_positions(const std::filesystem::path& path);

}  // namespace hd::beams
