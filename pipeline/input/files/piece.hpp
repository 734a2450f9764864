#pragma once

#include <string>

#include "hd/source.hpp"

namespace hd::input {

/// Where a file lies in an observation that may be split over several.
struct Piece {
    std::string setup;   ///< the same for all files of one observation
    Epoch origin;        ///< when the file says that the observation began
    double begin_s = 0;  ///< from the origin to the file's first datum
    double end_s = 0;    ///< and to the end of its last
    double grid_s = 0;   ///< files of one observation begin whole multiples of this apart
    double slack_s = 0;  ///< how well their times must agree
};

/// All of a description that must not change within an observation, as text that can be compared.
std::string setup_of(const Header& header, const Packing& packing);

/// Whether `a` begins before `b`.
bool earlier(const Piece& a, const Piece& b);

/// Seconds from the end of `a` to the beginning of `b`; negative if they overlap.
double gap_between(const Piece& a, const Piece& b);

/// Why `next` is not a later part of the observation of `piece`; empty if it is.
std::string why_apart(const Piece& piece, const Piece& next);

}  // namespace hd::input
