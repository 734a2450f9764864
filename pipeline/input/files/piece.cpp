#include "pipeline/input/files/piece.hpp"

#include <cmath>
#include <functional>

#include "pipeline/input/files/checks.hpp"

namespace hd::input {

std::string setup_of(const Header& header, const Packing& packing) {
    const std::string_view frequencies(reinterpret_cast<const char*>(header.freq_mhz.data()),
                                       header.freq_mhz.size() * sizeof(double));
    return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", header.format, header.source_name, header.telescope,
                       header.beam, header.tsamp, std::hash<std::string_view>{}(frequencies), packing.bits,
                       static_cast<int>(packing.kind), packing.big_endian, packing.products, packing.summed,
                       packing.row_samples);
}

bool earlier(const Piece& a, const Piece& b) {
    return seconds_between({}, a.origin) + a.begin_s < seconds_between({}, b.origin) + b.begin_s;
}

double gap_between(const Piece& a, const Piece& b) { return seconds_between(a.origin, b.origin) + b.begin_s - a.end_s; }

std::string why_apart(const Piece& piece, const Piece& next) {
    if (piece.setup != next.setup) return "their source, beam, frequencies, sample time or packing differ";
    const double gap = gap_between(piece, next);
    if (gap < -piece.slack_s) return fmt::format("they overlap by {:g} s", -gap);
    if (gap > piece.slack_s && std::abs(seconds_between(piece.origin, next.origin)) > piece.slack_s) {
        return fmt::format("they give different starts for the observation, and lie {:g} s apart", gap);
    }
    if (std::abs(std::remainder(gap + piece.end_s - piece.begin_s, piece.grid_s)) > piece.slack_s) {
        return "they do not begin a whole number of rows apart";
    }
    return "";
}

}  // namespace hd::input
