#pragma once

#include <cmath>

#include "kernels/rows.hpp"

namespace hd::kernels {

inline constexpr int most_coarse_channels = 128;
inline constexpr int most_slices = 16;

/// With fewer coarse channels, one of them is too much of the band to be called narrow.
inline constexpr int least_coarse_for_narrow = 32;

/// How the rows form coarse channels, and those form slices of the band.
struct CoarseLayout {
    int rows = 0;
    int per = 1;  ///< rows in each coarse channel but the last

    [[nodiscard]] constexpr int channels() const { return divide_up(rows, per); }
    [[nodiscard]] constexpr int slices() const { return channels() < most_slices ? channels() : most_slices; }
    [[nodiscard]] constexpr int first_of(int slice) const { return slice * channels() / slices(); }
    [[nodiscard]] constexpr int slice_of(int channel) const { return ((channel + 1) * slices() - 1) / channels(); }
    [[nodiscard]] constexpr bool tells_narrow() const { return channels() >= least_coarse_for_narrow; }
    /// The counts in each row that make one sigma in a whole coarse channel.
    [[nodiscard]] HD_BOTH float unit() const { return channel_sigma / std::sqrt(static_cast<float>(per)); }
};

}  // namespace hd::kernels
