#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/search/clean/impulse.hpp"
#include "pipeline/search/clean/masks.hpp"
#include "pipeline/search/device/cutter.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// The interference found so far.
struct Finds {
    std::vector<Hole> holes;
    std::vector<double> impulses;  ///< s

    /// Zeroes the cells of a ring of `level` that any hole touches between level-0 samples `first` and `end`.
    void zero(kernels::Backend& backend, const Ring& ring, int level, int rows_per_group, std::int64_t first,
              std::int64_t end) const;
};

/// One sweep for interference through the sums over groups of channels: first for bursts in a few channels, then, in a
/// copy with those masked, for undispersed impulses.
class Sweeper {
public:
    /// How far it looks.
    struct Reach {
        int unit_bits;   ///< it goes in units of 2^unit_bits samples, from 32 to a chunk; impulses are up to half one
        int top;         ///< bursts are sought with templates of up to 2 << top samples, which is at most two units
        double ahead_s;  ///< the longest that it waits for lower channels to vouch for a burst
    };

    Sweeper(const Plan& plan, const Sizes& sizes, const Reach& reach, int copy_top, Arena& arena);

    /// Samples by which done() trails the input; whole chunks.
    [[nodiscard]] int lag() const;
    /// Where to write the sums.
    [[nodiscard]] const Ring& input() const { return groups_[0]; }
    /// The input with the bursts masked, at levels up to `copy_top`, from a block before done().
    [[nodiscard]] const Pyramid& copy() const { return without_bursts_; }
    /// It will find nothing more before this sample.
    [[nodiscard]] std::int64_t done() const;

    void start();
    /// Goes as far as it can, now that the input reaches `end`, which is at most a block further.
    void advance(std::int64_t end, Finds& finds);

private:
    void find_bursts(std::int64_t end, Finds& finds);
    void copy_without_bursts(std::int64_t end, const Finds& finds);
    void find_impulses(std::int64_t end, Finds& finds);
    void judge(std::span<const kernels::ImpulseSeed> seeds, std::vector<std::vector<Impulse>>& out);

    const Plan& plan_;
    kernels::Backend* backend_;
    int unit_;
    int behind_, ahead_;  ///< samples that the search for bursts reads on either side
    Pyramid groups_, without_bursts_, sixteenths_;
    const float* delays_;

    std::int64_t added_ = 0, scanned_ = 0, copied_ = 0, judged_ = 0;  ///< how far each step has come
    float burst_rate_ = 0, impulse_rate_ = 0;                         ///< plain ones in a unit, of late
    Cutter cutter_;
};

}  // namespace hd
