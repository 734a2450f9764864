#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/rows.hpp"
#include "pipeline/plan/band.hpp"

namespace hd {

inline constexpr int impulse_bins = 48;

/// Decides whether the event in the middle of `picture`, which is [group][impulse_bins] and about `width` bins wide, is
/// an undispersed impulse, and if so returns the groups and bins to mask.
///
/// It must be bright, and show no sign of arriving later at lower frequencies. Whatever leaves a doubt stays in the
/// data, to be measured and sifted with more care.
std::optional<kernels::Rectangle> judge_impulse(const Band& band, std::span<const std::int32_t> picture, int width);

}  // namespace hd
