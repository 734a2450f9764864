#pragma once

#include <cstdint>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/settings.hpp"
#include "pipeline/results/store/identity.hpp"

namespace hd {

/// Sorts an observation's candidates, accepted and rejected, by their features (docs/replay.md). It works on the CPU,
/// and gives the same answer for any number of threads.
class Families {
public:
    void add(const Candidate& candidate);
    [[nodiscard]] std::vector<FamilyMember> find(const Settings& settings) const;

private:
    std::vector<std::int64_t> ids_;
    std::vector<bool> accepted_;
    std::vector<float> values_;  ///< [candidate][feature]
    float lowest_mhz_ = 0, highest_mhz_ = 0;
};

}  // namespace hd
