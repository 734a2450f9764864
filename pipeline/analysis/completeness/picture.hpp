#pragma once

#include <filesystem>

#include "pipeline/analysis/completeness/fluence.hpp"

namespace hd::inject {

/// Draws the share found and the S/N recovered against each property that varies. It needs plot::can_draw().
void draw_picture(const Completeness& completeness, std::span<const FluenceShare> curve, double threshold,
                  const std::filesystem::path& path);

}  // namespace hd::inject
