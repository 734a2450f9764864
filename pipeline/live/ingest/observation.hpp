#pragma once

#include <cstdint>
#include <string>

#include "hd/header.hpp"

namespace hd::ingest {

/// One observation from one source. Its samples and times count from the header's start.
struct Observation {
    int source = 0;  ///< from 1, in the order in which the sources were named
    std::string fingerprint;
    Header header;

    [[nodiscard]] double seconds(std::int64_t samples) const { return static_cast<double>(samples) * header.tsamp; }
};

}  // namespace hd::ingest
