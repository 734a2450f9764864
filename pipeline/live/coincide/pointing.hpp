#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "pipeline/results/astrometry/sky.hpp"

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

/// A beam's place in a table.
struct Position {
    double x_deg = 0, y_deg = 0;
    bool on_sky = false;  ///< they are its right ascension and declination, and no offsets

    [[nodiscard]] Direction direction() const { return hd::direction(x_deg, y_deg); }
};

/// Positions by beam number, from a table that docs/coincide.md describes. Throws InputError.
std::map<int, Position> read_positions(const std::filesystem::path& path);

}  // namespace hd::beams
