#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "pipeline/live/coincide/detection.hpp"

namespace hd::beams {

/// Stretches that follow each other overlap by rounding, or by a sample or two.
inline constexpr double least_overlap_s = 0.01;

/// What one beam found in one stretch of time.
struct Recording {
    std::string name;    ///< of the input
    std::string origin;  ///< the same for the stretches of one beam, and different between beams of one number
    std::shared_ptr<Beam> beam;
    double begin_s = 0, end_s = 0;  ///< on the clock of the detections
    std::string stamp;              ///< names its _all.cand
    std::vector<Detection> detections{};
};

/// Reads the inputs of coincide_stored(). `band_mhz` is that of .cand files. Throws InputError and ConfigError.
std::vector<Recording> read_recordings(std::span<const std::filesystem::path> inputs,
                                       std::pair<double, double> band_mhz);

}  // namespace hd::beams
