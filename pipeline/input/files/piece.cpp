#include "pipeline/input/files/piece.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "pipeline/input/files/checks.hpp"

namespace hd::input {
namespace {

double gap_between(const Piece& a, const Piece& b) { return lag_between(a, b) - (a.end_s - a.begin_s); }

/// A double holds each of two MJDs to 0.3 microseconds.
double slack_between(const Piece& a, const Piece& b) {
    return same_origin(a, b) ? a.slack_s : std::max(a.slack_s, a.tsamp / 2) + 0.7e-6;
}

}  // namespace

Piece::Piece(const Header& header, const Packing& packing)
    : setup(fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {}", header.format, header.source_name,
                        header.telescope, header.beam, header.tsamp, header.removed_dm, header.coherent_dm,
                        header.barycentric, packing.bits, static_cast<int>(packing.kind), packing.big_endian,
                        packing.products, packing.summed, packing.row_samples)),
      pointing(fmt::format("{} {}", header.ra_deg.value_or(0), header.dec_deg.value_or(0))),
      band(std::hash<std::string_view>{}(
          {reinterpret_cast<const char*>(header.freq_mhz.data()), header.freq_mhz.size() * sizeof(double)})),
      low_mhz(std::ranges::min(header.freq_mhz) - header.channel_mhz / 2),
      high_mhz(std::ranges::max(header.freq_mhz) + header.channel_mhz / 2),
      channel_mhz(header.channel_mhz),
      descending(header.freq_mhz.front() > header.freq_mhz.back()),
      whole_bytes(header.channels() * packing.bits % 8 == 0),
      // Files without a start all begin at MJD 0. Dedispersed ones each refer their times to their own band.
      may_be_sub_band(whole_bytes && header.channels() > 1 && header.start.mjd > 0 && header.removed_dm == 0),
      origin(header.start),
      end_s(header.seconds()),
      tsamp(header.tsamp),
      slack_s(header.tsamp / 2) {}

double lag_between(const Piece& a, const Piece& b) {
    return seconds_between(a.origin, b.origin) + (b.begin_s - a.begin_s);
}

bool overlap_in_time(const Piece& piece, const Piece& next) {
    return gap_between(piece, next) < -slack_between(piece, next);
}

bool overlap_in_frequency(const Piece& piece, const Piece& next) {
    return next.low_mhz < piece.high_mhz - piece.channel_mhz / 4;
}

bool same_origin(const Piece& a, const Piece& b) { return std::abs(seconds_between(a.origin, b.origin)) <= a.slack_s; }

bool begin_together(const Piece& a, const Piece& b) {
    return std::abs(lag_between(a, b)) <= std::max(slack_between(a, b), a.tsamp / 2);
}

std::string why_not_next(const Piece& piece, const Piece& next) {
    if (piece.setup != next.setup || piece.band != next.band)
        return "their source, beam, frequencies, sample time or packing differ";
    const double gap = gap_between(piece, next);
    if (overlap_in_time(piece, next)) return fmt::format("they overlap by {:g} s", -gap);
    if (same_origin(piece, next)) return "";
    if (gap > slack_between(piece, next))
        return fmt::format("they give different starts for the observation, and lie {:g} s apart", gap);
    if (piece.pointing != next.pointing) return "their positions differ";
    return piece.whole_bytes ? "" : "their spectra do not end on a byte";
}

std::string why_not_higher(const Piece& piece, const Piece& next) {
    if (piece.setup != next.setup || piece.pointing != next.pointing)
        return "their source, position, beam, sample time or packing differ";
    if (!begin_together(piece, next)) return fmt::format("they begin {:g} s apart", std::abs(lag_between(piece, next)));
    if (overlap_in_frequency(piece, next)) return "their bands overlap";
    // Frequencies in float32 give the width only so well.
    if (std::abs(next.channel_mhz / piece.channel_mhz - 1) > 1e-2) return "their channels differ in width";
    if (piece.may_be_sub_band && next.may_be_sub_band) return "";
    return "a sub-band needs a start, several channels that fill whole bytes, and no refdm";
}

}  // namespace hd::input
