#pragma once

// Short filterbanks of the raw data around candidates.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/export.hpp"
#include "hd/simulate.hpp"
#include "hd/source.hpp"

namespace hd {

/// Spectra [first, end).
struct SampleRange {
    std::int64_t first = 0, end = 0;
};

/// The spectra that hold a candidate's whole sweep, with `margin_s` and four widths on either side, as far as the
/// observation has them. `first` is a multiple of 8. For a stream, lower `end` to what has arrived.
SampleRange cut_range(const Candidate& candidate, const Header& header, double margin_s = default_cut_margin_s);

/// The channels' numbers, from the highest frequency to the lowest.
std::vector<int> descending_channels(const Header& header);

/// The header of `range` once it is averaged, highest channel first. Samples that are left over are dropped.
Header averaged_header(Header header, SampleRange range, Averaging averaging);

/// Writes `range`, of which it reads no spectrum outside, as write_sigproc() does: total intensity, highest channel
/// first, in the smallest of 8 bits, 16 bits and floats that loses nothing. Signed integers are raised to unsigned.
/// Averaged values are sums. `progress` is told the share done.
void write_cut(
    const Source& source, SampleRange range, const std::filesystem::path& path, Flush flush = Flush::now,
    Averaging averaging = {}, const std::function<void(double)>& progress = [](double /*share*/) {});

}  // namespace hd
