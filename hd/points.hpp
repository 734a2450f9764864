#pragma once

#include <cstddef>
#include <span>

namespace hd {

/// A table of points to cluster or embed, at Euclidean distances. Every value must be a number within 1e15 of zero.
///
/// The values are in host memory or, with all writes to them finished, on the GPU that is to work on them.
struct Points {
    std::span<const float> values;  ///< [count][dimensions]
    int dimensions = 0;

    [[nodiscard]] std::size_t count() const { return values.size() / dimensions; }
};

}  // namespace hd
