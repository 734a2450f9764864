#pragma once

#include <array>
#include <deque>
#include <vector>

#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "pipeline/search/progress.hpp"

namespace hd {

/// Dedisperses and filters every level of the channels' pyramid, and lists the hits.
class Dedisperser {
public:
    Dedisperser(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena);

    /// Samples of `level` that it reads before the newest, besides a block.
    [[nodiscard]] int history(int level) const;
    /// s. The most by which Progress::complete_until trails the samples that it was given.
    [[nodiscard]] double lag() const;

    /// `channels` is all zeros before sample 0.
    void start(const Pyramid& channels);
    /// Searches the next block, and fills in its hits and how far they are complete. Past the end of the data, which is
    /// a multiple of the coarsest sample, it supplies the zeros itself.
    void advance(const Pyramid& channels, Progress& block);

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
        std::vector<Hit> hits;                ///< of this block

        /// The most samples by which `filtered` trails what is available.
        [[nodiscard]] int slack() const { return least_run + tile + kernels::peak_reach + 1; }
    };

    void sum(Level& level, const Ring& channels, std::int64_t end);
    void filter(Level& level, std::int64_t end);
    void advance(Level& level, const Ring& channels, std::int64_t available);
    void upload_variances(std::int64_t available);
    [[nodiscard]] std::int64_t first_chunk(const Level& level) const;

    const Plan& plan_;
    kernels::Backend* backend_;
    std::vector<Level> levels_;  ///< those with any trial
    float* variances_ = nullptr;
    bool side_by_side_;  ///< whether levels may run at once, as they can without a shared scratch
    bool used_ = false;

    using Variances = std::array<float, kernels::most_parts>;
    std::deque<Variances> known_;  ///< of the chunks from known_first_ on
    std::int64_t known_first_ = 0;
    std::vector<Variances> table_;  ///< a copy of what is on the device, for the chunks from table_first_ on
    std::int64_t table_first_ = 0;
};

}  // namespace hd
