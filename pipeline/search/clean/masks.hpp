#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/tree.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

/// Samples [first, end) of groups [first_group, end_group), which hold zeros instead of data.
struct Hole {
    std::int64_t first, end;
    int first_group, end_group;

    friend auto operator<=>(const Hole&, const Hole&) = default;
};

/// Which rows of the band count in a chunk. Successive chunks share one while it stays the same.
struct RowMask {
    /// `valid` is [channel], in file order; empty masks them all.
    RowMask(const Band& band, std::span<const std::uint8_t> valid);

    std::vector<std::uint8_t> rows;    ///< 255 if it counts, else 0
    std::vector<std::uint8_t> groups;  ///< 255 times the share of a whole group that counts
    std::vector<int> group_rows;       ///< how many rows count in each group
    std::array<float, kernels::most_parts> part_variance{};
    int total = 0;
};

/// The samples in [first, end), which is whole chunks, that lie in any hole, as [chunk][group].
std::vector<int> hidden_samples(std::vector<Hole> holes, int groups, int chunk, std::int64_t first, std::int64_t end);

struct Chunk {
    std::shared_ptr<const RowMask> mask;
    float level = 0;  ///< common to all channels, above their baselines, in sigma
    float ratio = 1;  ///< common to all channels, of their variances to those that they were scaled by
};

/// What was left out of a stretch of whole chunks.
struct Masks {
    std::int64_t first = 0, end = 0;
    std::vector<Chunk> chunks;
    std::vector<Hole> holes;       ///< within the stretch, in order of their beginnings
    std::vector<double> impulses;  ///< s; when undispersed impulses were masked
};

}  // namespace hd
