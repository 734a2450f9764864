#pragma once

// Candidates in Heimdall's terms: its DM trials, rows, time stamps and file names.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd {

/// The spectra that Heimdall reads at a time, unless told otherwise. It writes a file for each such block.
inline constexpr std::int64_t heimdall_gulp = 262144;

/// Heimdall's -dm, -dm_tol and -dm_pulse_width.
struct HeimdallTrials {
    double dm_min = 0;
    double dm_max = 1000;
    double tolerance = 1.25;
    double pulse_width_us = 40;
};

/// The DMs that Heimdall would try; none for a header without channels. Throws ConfigError if they would be millions.
std::vector<float> heimdall_dms(const Header& header, const HeimdallTrials& trials);

/// The nine fields of a .cand row.
struct HeimdallRow {
    float snr = 0;
    std::int64_t sample = 0;  ///< a boxcar of width w covers sample - floor(w / 2) to sample + ceil(w / 2) - 1
    double time_s = 0;        ///< sample * tsamp
    int filter = 0;           ///< log2 of the width in samples
    int dm_trial = 0;
    double dm = 0;
    std::int64_t members = 0;
    std::int64_t begin = 0, end = 0;

    /// The fields joined by tabs, as the coincidencer is sent them, without a line end.
    [[nodiscard]] std::string fields() const;
    /// A whole line of a .cand file.
    [[nodiscard]] std::string line() const { return fields() + "\t\n"; }
};

/// The width becomes the nearest power of two. The DM stays as measured, and `dm_trial` is the nearest of `dms`.
/// header.tsamp must be known.
HeimdallRow heimdall_row(const Candidate& candidate, const Header& header, std::span<const float> dms = {});

/// "YYYY-MM-DD-hh:mm:ss" in UTC: the start's whole second, plus the whole seconds from the start to `first_sample`.
std::string heimdall_stamp(const Header& header, std::int64_t first_sample = 0);

/// Heimdall counts beams from 1, and takes 0 for 1.
int heimdall_beam(const Header& header);

/// "<stamp>_<beam, two digits>.cand", for the block that begins at `first_sample`.
std::string heimdall_file_name(const Header& header, std::int64_t first_sample = 0);

}  // namespace hd
