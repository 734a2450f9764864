#pragma once

#include <string_view>

namespace hd::plot {

/// The bytes of DejaVuSans.ttf, so that a plot looks the same on a machine that has no fonts.
std::string_view font_file();

}  // namespace hd::plot
