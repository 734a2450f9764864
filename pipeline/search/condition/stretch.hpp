#pragma once

#include <algorithm>
#include <cstdint>

#include "hd/settings.hpp"
#include "hd/source.hpp"

namespace hd {

/// The spectra of a source that are searched.
struct Stretch {
    const Source* source = nullptr;
    std::int64_t first = 0;  ///< a multiple of 8
    std::int64_t end = 0;    ///< for a stream, only a bound until await() has met its end

    [[nodiscard]] std::int64_t samples() const { return end - first; }

    /// Waits until the spectra before `wanted` can be read, or all that there are.
    void await(std::int64_t wanted) {
        wanted = std::min(wanted, end);
        if (const std::int64_t come = source->await(wanted); come < wanted) end = std::max(come, first);
    }
};

/// What the settings `start` and `duration` ask for. Throws InputError if that is too little.
Stretch choose_stretch(const Header& header, const Settings& settings, const Source* source);

}  // namespace hd
