#pragma once

#include <cstdint>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/settings.hpp"

namespace hd {

/// A candidate's family, and its place on the t-SNE map.
struct Kinship {
    std::int64_t id = 0;
    std::int32_t family = -1;  ///< from 0 in the order of their first candidates; -1 if it has none
    float map_x = 0, map_y = 0;
};

/// Sorts an observation's candidates, accepted and rejected, by their features (docs/replay.md). It works on the CPU,
/// and gives the same answer for any number of threads.
class Families {
public:
    void add(const Candidate& candidate);
    [[nodiscard]] std::vector<Kinship> find(const Settings& settings) const;

private:
    std::vector<std::int64_t> ids_;
    std::vector<bool> accepted_;
    std::vector<float> values_;  ///< [candidate][feature]
    float lowest_mhz_ = 0, highest_mhz_ = 0;
};

}  // namespace hd
