#pragma once

#include <string>

#include "hd/source.hpp"

namespace hd::input {

/// Where a file lies in an observation that may be split over several, in time and in frequency.
struct Piece {
    Piece() = default;
    /// A file whose times count from its own start. It has header.samples spectra.
    Piece(const Header& header, const Packing& packing);

    std::string setup;     ///< the same for all files of one observation
    std::string pointing;  ///< likewise, but for files that count from one origin, in which it may move
    std::size_t band = 0;  ///< a hash of the frequencies
    double low_mhz = 0, high_mhz = 0, channel_mhz = 0;  ///< the edges of the band, and one channel's width
    bool descending = false;
    bool whole_bytes = true;  ///< whether each product of each spectrum begins on a byte
    bool may_be_sub_band = true;

    Epoch origin;        ///< when the file says that the observation began
    double begin_s = 0;  ///< from the origin to the file's first datum
    double end_s = 0;    ///< and to the end of its last
    double tsamp = 0;
    double slack_s = 0;  ///< how well times that count from one origin must agree
};

/// Seconds from the beginning of `a` to that of `b`.
double lag_between(const Piece& a, const Piece& b);

/// Whether `next`, which begins no earlier, begins before `piece` has ended.
bool overlap_in_time(const Piece& piece, const Piece& next);
/// Whether `next`, whose band begins no lower, shares frequencies with `piece`.
bool overlap_in_frequency(const Piece& piece, const Piece& next);

bool same_origin(const Piece& a, const Piece& b);
bool begin_together(const Piece& a, const Piece& b);

/// Why `next` is not a later stretch of the observation of `piece`; empty if it is.
std::string why_not_next(const Piece& piece, const Piece& next);

/// Why `next` is not a higher sub-band of the observation of `piece`; empty if it is.
std::string why_not_higher(const Piece& piece, const Piece& next);

}  // namespace hd::input
