#pragma once

// Tells bursts from interference by the beams that see them, as docs/coincide.md describes.

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <stop_token>

#include "hd/run.hpp"
#include "pipeline/base/sockets/address.hpp"
#include "pipeline/live/coincide/matcher.hpp"
#include "pipeline/live/triggers/dispatcher.hpp"

namespace hd::beams {

struct Options {
    Rules rules;
    std::map<int, Position> positions;     ///< by beam number; if there are any, they replace the headers'
    int beams = 0;                         ///< that there are; 0 goes by the positions or the inputs
    std::pair<double, double> band_mhz{};  ///< of Heimdall's rows; zeros if not known
    std::optional<double> wait_s;          ///< live: for other beams' detections
};

struct Totals {
    std::int64_t detections = 0, kept = 0, rejected = 0;
    std::int64_t unwritten = 0;  ///< live: lines that could not be written
};

/// An input is a run's folder or store, a file of JSON triggers, a .cand file, or a folder of .cand files.
/// Throws InputError, ConfigError and OutputError, and then writes nothing.
Totals coincide_stored(std::span<const std::filesystem::path> inputs, const Options& options,
                       const Destination& destination);

/// Serves until `stop` is asked, appends to the files in `folder`, and gives each burst to `dispatcher`.
Totals coincide_live(const Address& address, const Options& options, const std::filesystem::path& folder,
                     Dispatcher& dispatcher, const std::stop_token& stop);

}  // namespace hd::beams
