#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/base/io/file.hpp"

namespace hd::input {

inline constexpr std::string_view blanks = " \t\r\n";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// The pieces between runs of any of `separators`.
std::vector<std::string_view> words(std::string_view text, std::string_view separators = blanks);

/// The finite number that is the whole of `text`, in any locale.
std::optional<double> to_number(std::string_view text);

/// Whether a double is a whole number that it, and an int64, hold exactly.
bool is_whole(double value);

/// Degrees from "hh:mm:ss.s" and from "+dd:mm:ss.s"; nothing if the text is no such angle.
std::optional<double> right_ascension_deg(std::string_view text);
std::optional<double> declination_deg(std::string_view text);

/// The number in a label such as "3" or "M03"; 0 if there is none.
int beam_number(std::string_view label);

/// Calls `visit` with each line of a UTF-8 file, whatever its line ends, and the line's number from 1.
/// Refuses a file that is not such text.
void for_each_line(const File& file, const std::function<void(std::string_view, std::int64_t)>& visit);

}  // namespace hd::input
