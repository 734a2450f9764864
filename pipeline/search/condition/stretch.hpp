#pragma once

#include <cstdint>

#include "hd/source.hpp"

namespace hd {

/// The stretch of a source that is searched. Everything past the reader counts samples from its start.
struct Stretch {
    const Source* source = nullptr;
    std::int64_t first = 0;    ///< a multiple of 8
    std::int64_t samples = 0;  ///< for a stream, only a bound until await() has met its end

    /// Waits until the stretch's first `wanted` samples can be read, or all that it has.
    void await(std::int64_t wanted) {
        wanted = std::min(wanted, samples);
        const std::int64_t come = source->await(first + wanted) - first;
        if (come < wanted) samples = std::max<std::int64_t>(come, 0);
    }
};

}  // namespace hd
