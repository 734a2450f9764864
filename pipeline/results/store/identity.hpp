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

}  // namespace hd
