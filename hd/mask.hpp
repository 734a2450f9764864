#pragma once

#include <cstdint>
#include <limits>

namespace hd {

/// A rectangle of data left out of the search: samples [first_sample, end_sample) of channels
/// [first_channel, end_channel), numbered from 0 in file order.
struct MaskedRegion {
    std::int64_t first_sample = 0;
    std::int64_t end_sample = std::numeric_limits<std::int64_t>::max();
    int first_channel = 0;
    int end_channel = 0;

    friend bool operator==(const MaskedRegion&, const MaskedRegion&) = default;
};

}  // namespace hd
