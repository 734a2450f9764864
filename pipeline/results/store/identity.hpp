#pragma once

#include <cstdint>
#include <string>

namespace hd {

/// Which source a candidate comes from: its `known` and `repeater` columns.
struct Identity {
    std::int64_t id = 0;        ///< the candidate's
    std::string known{};        ///< a name from the catalogue; empty if none matches
    std::int64_t repeater = 0;  ///< from 1, shared by the candidates of a source that was seen again; else 0

    /// Its name in the catalogue, or else its number as a repeater; empty if it has neither.
    [[nodiscard]] std::string source() const {
        return known.empty() && repeater > 0 ? "repeater " + std::to_string(repeater) : known;
    }
};

/// A candidate's family, and its place on the t-SNE map.
struct FamilyMember {
    std::int64_t id = 0;
    std::int32_t family = -1;  ///< from 0 in the order of their first candidates; -1 if it has none
    float map_x = 0, map_y = 0;
};

}  // namespace hd
