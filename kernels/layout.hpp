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
    CoarseLayout() = default;
    CoarseLayout(int row_count, int rows_in_channel)
        : rows(row_count),
          per(rows_in_channel),
          channels_(divide_up(rows, per)),
          unit_(channel_sigma / std::sqrt(static_cast<float>(per))) {}

    int rows = 0;
    int per = 1;  ///< rows in each coarse channel but the last

    [[nodiscard]] constexpr int channels() const { return channels_; }
    [[nodiscard]] constexpr int rows_in(int channel) const {
        return (channel + 1) * per > rows ? rows - channel * per : per;
    }
    [[nodiscard]] constexpr int slices() const { return channels_ < most_slices ? channels_ : most_slices; }
    [[nodiscard]] constexpr int first_of(int slice) const {
        return channels_ < most_slices ? slice : slice * channels_ / most_slices;
    }
    [[nodiscard]] constexpr int slice_of(int channel) const {
        return channels_ == most_coarse_channels ? channel / (most_coarse_channels / most_slices)
                                                 : ((channel + 1) * slices() - 1) / channels_;
    }
    [[nodiscard]] constexpr bool tells_narrow() const { return channels_ >= least_coarse_for_narrow; }
    /// The counts in each row that make one sigma in a whole coarse channel.
    [[nodiscard]] constexpr float unit() const { return unit_; }

private:
    int channels_ = 0;
    float unit_ = channel_sigma;
};

}  // namespace hd::kernels
