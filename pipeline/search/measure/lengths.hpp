#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// How much of the past a search must keep, and where.
class Lengths {
public:
    /// Samples of a level before and after the data that are zeroed, since halving and cleaning read them.
    static constexpr int margin = 4 * kernels::vector_samples;

    /// Both must outlive it.
    Lengths(const Plan& plan, const Sizes& sizes) : plan_(plan), sizes_(sizes) {}

    /// s. The most by which the end of a sweep that is still to be measured trails the data, for hits of `level`.
    [[nodiscard]] double wait_s(int level) const;

    /// [coarse channel]: the samples of a level that the oldest group still to be measured may read.
    [[nodiscard]] std::vector<std::int64_t> measured(int level) const;
    /// Likewise, those that halving, cleaning and the tree may read, but for the few that capacity_for() adds.
    [[nodiscard]] std::vector<std::int64_t> searched(int level) const;
    /// Of the tables for measuring, the samples that one block may add.
    [[nodiscard]] std::int64_t cleaned(int level) const;

    [[nodiscard]] int host_levels() const { return sizes_.host_levels; }
    /// Whether the host makes a level's channels again, rather than keep a copy.
    [[nodiscard]] bool is_remade(int level) const;
    /// Spectra, up to the end of the latest block, that it may need for that.
    [[nodiscard]] std::int64_t remade() const;
    /// Spectra before the latest block that a measurement may read from the source, for any reason.
    [[nodiscard]] std::int64_t source() const;

private:
    /// What passes through a level while blocks are in flight, added to `samples`; or else all the data, if they are
    /// fewer.
    [[nodiscard]] std::int64_t with_blocks(int level, std::int64_t samples) const;

    const Plan& plan_;
    const Sizes& sizes_;
};

}  // namespace hd
