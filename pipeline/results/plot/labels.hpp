#pragma once

// What all pictures share: their files' formats and names, and how they write a measured value.

#include <string>

namespace hd::plot {

/// Throws ConfigError.
void check_format(const std::string& format, double dpi);

/// Among several observations, a picture's own name follows its observation's place, from 0, and the stem of its file.
std::string name_among(std::size_t observation, const std::string& file, const std::string& own);

/// To the decimals that its error allows.
std::string with_error(double value, double error);

}  // namespace hd::plot
