#pragma once

#include <array>
#include <deque>
#include <vector>

#include "hd/hit.hpp"
#include "pipeline/clean/masks.hpp"
#include "pipeline/plan/plan.hpp"
#include "pipeline/search/memory.hpp"

namespace hd {

/// Dedisperses and filters every level of the channels' pyramid, and lists the hits.
class Dedisperser {
public:
    Dedisperser(const Plan& plan, const Sizes& sizes, Arena& arena);

    /// Samples of `level` that it reads before the newest, besides a block.
    [[nodiscard]] int history(int level) const;
    /// s. The most by which complete_until() trails the samples that it was given.
    [[nodiscard]] double lag() const;

    /// `channels` is all zeros before sample 0, and holds data only before `end`, a multiple of its coarsest sample.
    void start(const Pyramid& channels, std::int64_t end);
    void add(const Masks& masks);
    /// Searches on to level-0 sample `available`, at most a block further. Past the end, it supplies the zeros itself.
    void advance(const Pyramid& channels, std::int64_t available, std::vector<Hit>& hits);
    /// s. Every hit that leaves its own band before this has been listed; infinite once all have.
    [[nodiscard]] double complete_until() const;

private:
    struct Level {
        const LevelPlan* plan = nullptr;
        int number = 0;
        int tile = 1;       ///< peaks are listed, and thinned, in whole tiles of this many samples
        int least_run = 1;  ///< fewer new samples are not worth a pass
        int step = 0;
        int part_history = 0;
        kernels::Tree tree;
        kernels::Filter filter;
        std::array<Ring, kernels::most_parts> parts;
        std::int64_t summed = 0, filtered = 0;
        std::int64_t data_end = 0, last = 0;  ///< where the channels end, and where the last sweep through them does

        /// The most samples by which `filtered` trails what is available.
        [[nodiscard]] int slack() const { return least_run + tile + kernels::peak_reach + 1; }
    };

    void sum(Level& level, const Ring& channels, std::int64_t end);
    void filter(Level& level, std::int64_t end, std::vector<Hit>& hits);
    void upload_variances(std::int64_t available);
    [[nodiscard]] std::int64_t first_chunk(const Level& level) const;

    const Plan& plan_;
    kernels::Backend* backend_;
    std::vector<Level> levels_;  ///< those with any trial
    float* variances_ = nullptr;
    bool used_ = false;

    using Variances = std::array<float, kernels::most_parts>;
    std::deque<Variances> known_;  ///< of the chunks from known_first_ on
    std::int64_t known_first_ = 0;
    std::vector<Variances> table_;  ///< a copy of what is on the device, for the chunks from table_first_ on
    std::int64_t table_first_ = 0;
    std::vector<kernels::Peak> peaks_;
};

}  // namespace hd
