#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hd {

/// The path in an item of Settings::mask, which may follow a form, as in "presto:bad.txt". It is the end of `item`.
std::string_view mask_path(std::string_view item);

/// " Did you mean X?" for the known word that is fewest edits from `word`; empty if none is close.
std::string suggestion(std::string_view word, std::span<const std::string> known);

/// Reads a finite decimal number, whatever the locale. Throws ConfigError, which calls it `name`.
double parse_number(std::string_view name, std::string_view text);

/// The same for a whole number, which may be written like 1e6.
std::int64_t parse_whole(std::string_view name, std::string_view text);

}  // namespace hd
