#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "hd/group.hpp"
#include "hd/settings.hpp"
#include "hd/source.hpp"
#include "pipeline/search/plan/band.hpp"
#include "pipeline/search/plan/level.hpp"

namespace hd {

/// The limits that settings put on a search of some data. The DMs are those that are left in the data.
struct Limits {
    /// Nothing in the sky is nearer than this DM.
    static constexpr double local_dm = 2;
    /// s. Unless the settings say otherwise, pulses are sought up to this width at any DM,
    static constexpr double usual_width = 0.25;
    /// and up to this one where the sweep through their band lasts `slow_sweep_widths` times as long as they do. With
    /// less, a slow pulse cannot be told from the baseline.
    static constexpr double slow_width = 10;
    static constexpr double slow_sweep_widths = 3;

    Limits(const Header& header, const Settings& settings);

    double removed_dm;
    double dm_min, dm_max;
    double coherent_dm;
    double width_max;       ///< s, at any DM
    double slow_width_max;  ///< s, at the highest DM; at least width_max
    double sweep_per_dm;    ///< s, through all the channels

    /// Whether dispersion can tell a pulse from interference at all.
    [[nodiscard]] bool has_sweep() const { return sweep_per_dm > 0 && dm_max + removed_dm > local_dm; }

    friend bool operator==(const Limits&, const Limits&) = default;
};

/// What is searched. The candidates depend on all of this, and on nothing in Sizes.
struct Plan : Limits {
    /// A measurement may use this many levels finer than its hit's.
    static constexpr int finer_levels = 2;

    /// `samples` is the length of the search. Throws InputError if the tables would be absurdly large.
    Plan(const Header& header, Band searched, const Packing& packed, std::int64_t samples, Settings chosen);

    Settings settings;
    Packing packing;
    int channels;  ///< in the file
    Band band;
    double mean_smear;  ///< s across a channel, for each unit of DM
    double tsamp;
    int chunk;  ///< samples that share statistics and channel masks; a power of two
    double trigger;
    std::vector<LevelPlan> levels;

    [[nodiscard]] int top() const { return static_cast<int>(levels.size()) - 1; }
    /// The levels that are made by halving. Those after them are slow.
    [[nodiscard]] int fast_levels() const {
        return std::min(std::countr_zero(static_cast<unsigned>(chunk)), top() + 1);
    }
    /// Whether a level is searched, or may serve a measurement.
    [[nodiscard]] bool uses(int level) const;
    /// The level that finds hits of this width.
    [[nodiscard]] int level_of(double width) const;
    [[nodiscard]] double boxcar_s(int level) const { return kernels::widest_boxcar * levels[level].sample_s; }

    /// Hits are grouped and measured scale by scale, so that a narrow pulse never waits for a wide one. The first
    /// scale holds all the levels that are quick beside a block of a stream, and each other one level.
    [[nodiscard]] int scales() const { return scale_of(top()) + 1; }
    [[nodiscard]] int scale_of(int level) const { return std::max(level - quick_levels_ + 1, 0); }
    [[nodiscard]] int top_of(int scale) const { return quick_levels_ - 1 + scale; }

    [[nodiscard]] double sweep(double dm) const { return dm * band.delay.back(); }
    /// When the sweep that is in the highest channel at `time` leaves the lowest.
    [[nodiscard]] double sweep_end(double time, double dm) const { return time + sweep(dm); }
    [[nodiscard]] bool tells_dm() const { return band.rows() > 1 && has_sweep(); }
    [[nodiscard]] bool cleans() const { return settings.clean && tells_dm(); }
    [[nodiscard]] GroupLimits group_limits(int scale) const;

private:
    int quick_levels_ = 1;
};

Tolerances tolerances_of(const Settings& settings);

/// A search has at least half this many chunks, unless they are as short as can be.
inline constexpr int least_chunks = 16;

/// The chunk for a search of `samples` samples.
int chunk_for(double tsamp, std::int64_t samples);

/// How the work is cut up, which decides only its speed and memory.
struct Sizes {
    Sizes(const Plan& plan, bool live, std::int64_t samples, bool on_gpu, int threads);

    bool stream;
    bool gpu;
    std::int64_t longest;  ///< samples in the longest search that the memory serves
    int block;             ///< samples that pass through all the stages together; whole pieces
    int least_block;       ///< a stream that is up to date is searched in these; whole chunks
    int in_flight;         ///< blocks in different steps of the engine at once
    int piece;             ///< samples read and conditioned together; whole chunks
    int step;              ///< the most samples of a level that the CPU cleans, dedisperses and filters together
    int host_levels = 0;   ///< so many of a stream's finest levels are measured on the host (see HostLevels)

    [[nodiscard]] int step_of(int level) const;

    /// Leaves one more level to the host. Returns false if there is none that could be.
    bool move_to_host(const Plan& plan);

    /// Gives up speed for memory. Returns false if there is nothing left to give.
    bool shrink(const Plan& plan);
};

}  // namespace hd
