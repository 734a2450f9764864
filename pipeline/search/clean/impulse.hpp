#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "pipeline/search/clean/masks.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

inline constexpr int impulse_bins = 48;

/// A bright event, fitted as if it were not dispersed.
struct Impulse {
    Hole hole;  ///< what would mask it
    float snr;
    float dispersion;  ///< the sigmas by which it does arrive later at lower frequencies
    float dm_limit;    ///< its DM is hardly higher than this
    bool smooth;       ///< a Gaussian in time fits it better than a boxcar, as it does a pulse
};

/// Fits the event in the middle of `picture`, which is [group][impulse_bins] and about `width` bins wide, unless it is
/// faint. The hole is in bins.
std::optional<Impulse> fit_impulse(const Band& band, std::span<const std::int32_t> picture, int width, double bin_s);

}  // namespace hd
