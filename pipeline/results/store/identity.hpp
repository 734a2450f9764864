#pragma once

#include <cstdint>
#include <string>

namespace hd {

/// Which source a candidate comes from: its `known` and `repeater` columns.
struct Identity {
    std::int64_t id = 0;        ///< the candidate's
    std::string known{};        ///< a name from the catalogue; empty if none matches
    std::int64_t repeater = 0;  ///< from 1, shared by the candidates of a source that was seen again; else 0
};

/// A candidate's family, and its place on the t-SNE map.
struct Kinship {
    std::int64_t id = 0;
    std::int32_t family = -1;  ///< from 0 in the order of their first candidates; -1 if it has none
    float map_x = 0, map_y = 0;
};

}  // namespace hd
