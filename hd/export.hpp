#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/run.hpp"

namespace hd {

/// Seconds that a cut holds before and after a sweep.
inline constexpr double default_cut_margin_s = 0.25;

/// What a VOEvent says that the data cannot tell. What is not set is left out of the packet.
struct VoeventOptions {
    std::string role = "test";  ///< or "observation", which needs the next three
    std::string ivorn{};        ///< "ivo://institute/instrument"
    std::string contact_name{};
    std::string contact_email{};
    std::string observatory{};  ///< in place of the header's telescope
    std::string backend{};
    std::optional<double> beam_major{}, beam_minor{};  ///< semi-axes, arcmin
    std::optional<double> beam_angle{};                ///< degrees
    std::optional<double> position_error{};            ///< degrees; by default beam_major
    std::optional<double> npol{};                      ///< polarisations summed
    std::optional<double> bits{};                      ///< of a sample
    std::optional<double> gain{};                      ///< K/Jy
    std::optional<double> tsys{};                      ///< K
    std::optional<double> importance{};                ///< 0 to 1
};

/// Which candidates are exported: those that meet every condition.
struct ExportSelection {
    bool rejected = false;            ///< the rejected as well as the accepted
    std::vector<std::int64_t> ids{};  ///< if any, only these, accepted or not, in each observation
    double min_snr = -std::numeric_limits<double>::infinity();
    double min_dm = -std::numeric_limits<double>::infinity();
    double max_dm = std::numeric_limits<double>::infinity();
    std::size_t top = std::numeric_limits<std::size_t>::max();  ///< the brightest so many of all observations
    std::optional<Candidate> instead{};  ///< an event of the caller's, in each observation, in place of the candidates
    NamedIds named_ids{};                ///< as `ids`
    Ranking ranking = Ranking::snr;      ///< by which the `top` are chosen
    bool hide_known = false;             ///< leave out those that have a name from the catalogue
    std::string label{};                 ///< if set, only those that have this label
};

/// How many neighbours are averaged into one value.
struct Averaging {
    std::int64_t samples = 1, channels = 1;

    friend bool operator==(const Averaging&, const Averaging&) = default;
};

/// For the formats that hold a whole observation. Their inputs are runs or data files.
struct WholeOptions {
    bool wanted = false;        ///< fil: of a run, the whole data in place of cuts
    bool raw = false;           ///< fil: the values as they were recorded, with no masks, scaling or cleaning
    std::vector<double> dms{};  ///< series and dat: a file for each
    Averaging averaging{};
};

struct ExportOptions {
    std::string format;  ///< "heimdall", "fetch", "your", "presto", "transientx", "voevent", "fil", "series" or "dat"
    ExportSelection selection{};
    std::filesystem::path data_folder{};  ///< where the data files are now, if they were moved or copied
    bool mask = true;                     ///< fetch, your and whole data: blank what the run masked
    bool cuts = false;                    ///< your: point to cuts even where it could read the data themselves
    double margin_s = default_cut_margin_s;
    VoeventOptions voevent{};
    Settings machine{};  ///< its device and threads count; for whole data also how to read, mask and clean them
    /// Is told the share done, by one thread at a time. An exception ends the export, and nothing is written.
    std::function<void(double)> progress = [](double /*share*/) {};
    WholeOptions whole{};
};

struct Exported {
    std::size_t candidates = 0;
    std::size_t files = 0;
    std::size_t failed = 0;  ///< observations
    std::size_t whole = 0;   ///< observations whose whole data were written
};

/// Writes the candidates or the data of stored runs in another tool's format, as docs/export.md describes. The files
/// appear together at the end. The failure of the only observation is thrown; one of several is logged, and the rest go
/// on.
Exported export_runs(std::span<const std::filesystem::path> runs, const Destination& destination,
                     const ExportOptions& options);

}  // namespace hd
