#pragma once

#include "kernels/clean.hpp"

namespace hd::kernels {

/// Probes of a level's noise, from which its model is learnt. A probe is the difference of two neighbouring tiles plus
/// that of two pairs of samples, so it responds to what varies as fast as the level's pulses do, and not to a level.
struct Probing {
    static constexpr int span = 2 * tile_samples;
    /// Probes come in runs of this many, a tile apart, which spares reading the rows in many places.
    static constexpr int run = 8;
    struct Value {
        float level;  ///< as coarse_level() gives it
        float live;   ///< the share of the samples that had data
    };

    CoarseLayout layout;
    DelayLines in;    ///< from the start of a run
    int spacing = 0;  ///< samples from run to run
    int first = 0, count = 0;
    int out = 0;  ///< the place of its first probe among all, each of which is [coarse channel]

    /// Of its values among all.
    [[nodiscard]] constexpr std::size_t end() const {
        return static_cast<std::size_t>(out + count) * layout.channels();
    }
    [[nodiscard]] static constexpr std::int64_t start(std::int64_t probe, int spacing) {
        return probe / run * spacing + probe % run * tile_samples;
    }
    /// Sums of some rows, and the number of them that have data.
    struct Sums {
        Tile counts = all(0), live = all(0);

        HD_BOTH void add(const std::int16_t* at) {
            const Tile tile = load_tile(at);
            counts = counts + tile;
            live = live + lesser(tile * tile, all(1));
        }
    };
    [[nodiscard]] HD_BOTH Value value(const Sums& early, const Sums& late) const {
        constexpr float norm = 5.656854F;  // of the taps
        const float live = sum_of(early.live + late.live) / span;
        const float sum = sum_of(early.counts * Tile{1, 1, 3, 3, -1, -1, 1, 1} - late.counts);
        return {coarse_level(layout, sum / norm, live), live / static_cast<float>(layout.per)};
    }
};

}  // namespace hd::kernels
