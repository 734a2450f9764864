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

/// How far an observation has been searched and stored.
struct ResumePoint {
    std::int64_t sample = 0;
    std::int64_t last_id = 0;  ///< of its candidates
};

}  // namespace hd::ingest
