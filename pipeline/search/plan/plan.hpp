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

/// What is searched. The candidates depend on all of this, and on nothing in Sizes.
struct Plan {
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

    [[nodiscard]] int chunk_bits() const { return std::countr_zero(static_cast<unsigned>(chunk)); }
    [[nodiscard]] int top() const { return static_cast<int>(levels.size()) - 1; }
    [[nodiscard]] double sweep(double dm) const { return dm * band.delay.back(); }
    /// When the sweep that is in the highest channel at `time` leaves the lowest.
    [[nodiscard]] double sweep_end(double time, double dm) const { return time + sweep(dm); }
    /// Whether dispersion can tell a pulse from interference at all.
    [[nodiscard]] bool tells_dm() const { return band.rows() > 1 && settings.dm_max > local_dm; }
    [[nodiscard]] Tolerances tolerances() const;
    [[nodiscard]] GroupLimits group_limits() const;

    /// Nothing in the sky is nearer than this DM.
    static constexpr double local_dm = 2;
    /// s. The width_max of a search for alerts.
    static constexpr double alert_width = 0.03;
    /// Whether such a search can have a boxcar of this width.
    static constexpr bool alerts_at(double width) { return width < 1.5 * alert_width; }
};

/// A search has at least half this many chunks, unless they are as short as can be.
inline constexpr int least_chunks = 16;

/// The chunk for a search of `samples` samples.
int chunk_for(double tsamp, std::int64_t samples, const Settings& settings);

/// What an engine is for.
enum class Duty : std::uint8_t {
    file,
    stream,  ///< its candidates; with one_pass, also its alerts
    alerts,  ///< only those of a stream
};

/// How the work is cut up, which decides only its speed and memory.
struct Sizes {
    /// s. The longest automatic blocks of a stream, without and with alerts.
    static constexpr double stream_block_s = 0.55;
    static constexpr double alert_block_s = 0.2;

    Sizes(const Plan& plan, Duty purpose, std::int64_t samples, bool on_gpu, int threads);

    Duty duty;
    bool gpu;
    std::int64_t longest;  ///< samples in the longest search that the memory serves
    int block;             ///< samples that pass through all the stages together; whole pieces
    int piece;             ///< samples read and conditioned together; whole chunks
    int step;              ///< samples of a level that are dedispersed and filtered together

    /// Gives up speed for memory. Returns false if there is nothing left to give.
    bool shrink(const Plan& plan);
};

}  // namespace hd
