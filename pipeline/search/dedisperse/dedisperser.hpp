#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/search/clean/cleaner.hpp"

namespace hd {

/// Cleans, dedisperses and filters every level of the pyramid, a step at a time, and lists the hits.
///
/// Cleaning and the filter look some thirty samples ahead, which is a long time in a coarse level. So in a stream,
/// those after the first scale are also *previewed*: taken to the end of their data as if no more were to come. That
/// stretch is done again with each block.
class Dedisperser {
public:
    /// How far the levels of one scale have come, in seconds. All are infinite at the end.
    struct Progress {
        double cleaned_until;
        double hits_until;                       ///< every hit that leaves its own band before this has been listed
        double previewed_until, previews_until;  ///< the same two, with the previews
    };

    /// s. The most by which Progress trails the data in `level`, once its first window has come.
    static double lag(const Plan& plan, int level);

    Dedisperser(const Plan& plan, const Sizes& sizes, kernels::Backend* backend, Arena& arena);

    /// `skewness` is that of the noise in one sample. Without `searches`, it only cleans.
    void start(std::int64_t first_sample, float skewness, bool searches);

    /// Goes as far as the cleaner `reached`, and appends the hits. With `last`, it follows every sweep off the data's
    /// end.
    void advance(const Pyramid& pyramid, const Cleaner& cleaner, std::span<const Cleaner::Reach> reached, bool last,
                 std::vector<Hit>& hits, std::vector<Hit>& previews);

    /// What its backend must set aside.
    [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }

    /// [scale]
    [[nodiscard]] std::vector<Progress> progress() const;

private:
    struct Level {
        const LevelPlan* plan = nullptr;
        int number = 0;
        int tile = 1;  ///< peaks are listed, and thinned, in whole tiles of this many samples
        int step = 0;
        bool previews = false;
        int reach = 0;  ///< the most samples that a trial reads back through the parts and the tree
        kernels::Tree tree;
        kernels::Filter filter;
        RowBuffer trigger;  ///< as in kernels::Cleaning
        RowBufferOf<float> variances;
        DelayLineBuffer parts;

        std::int64_t first = 0, summed = 0, filtered = 0;
        // Of the present block:
        std::int64_t come = 0;                  ///< as in Cleaner::Reach
        std::int64_t data_end = 0, target = 0;  ///< of cleaning, and of the tree
        std::int64_t settled = 0;               ///< peaks from here on are previews
        std::vector<Hit> hits, previewed;
    };

    void make_tree(Level& level, bool gpu, Arena& arena);
    /// Takes each of the levels one step on. Returns false if none had anywhere to go.
    bool step(std::span<Level> levels, const Pyramid& pyramid, const Cleaner& cleaner);
    void sum(Level& level, const Pyramid& pyramid, std::int64_t end, std::vector<kernels::Dedispersion>& jobs);
    void add_hits(Level& level, std::vector<kernels::Peak> peaks) const;

    const Plan& plan_;
    kernels::Backend* backend_;
    std::vector<Level> levels_;  ///< those that the plan uses
    bool side_by_side_;          ///< whether threads take a level each, as they do on the CPU
    std::size_t scratch_bytes_ = 0;
    bool searches_ = true, used_ = false, ended_ = false;
};

}  // namespace hd
