#pragma once

// The lines that coinciding reads and writes, as docs/coincide.md describes them.

#include <span>
#include <string>
#include <string_view>

#include "pipeline/live/coincide/matcher.hpp"

namespace hd::beams {

inline constexpr std::string_view events_name = "events.csv";
inline constexpr std::string_view rejected_events_name = "rejected_events.csv";

/// The first line of the table of kept events, or of rejected ones. Like the next two, it has its line end.
std::string event_columns(bool rejected);
std::string event_line(const Coincidence& event);

/// The row of _all.cand. The detection must have its verdict.
std::string all_line(const Detection& detection);

/// Reads the first seven or nine fields of a .cand row. Throws InputError, whose message begins with `place`.
HeimdallRow parse_row(std::string_view place, std::span<const std::string_view> fields, char separator = ' ');

/// The instant of "YYYY-MM-DD-hh:mm:ss"; nothing for any other text.
std::optional<Epoch> parse_stamp(std::string_view text);

}  // namespace hd::beams
