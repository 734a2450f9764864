#pragma once

#include <array>
#include <vector>

#include "kernels/tree.hpp"
#include "pipeline/search/plan/band.hpp"
#include "pipeline/search/plan/batching.hpp"

namespace hd {

/// What one level of the pyramid is to search.
struct LevelGoal {
    double sample_s = 0;
    double dm_min = 0, dm_max = 0;
    double coherent_dm = 0;    ///< at which the channels smear nothing
    double least_sweep_s = 0;  ///< a band is searched only at the DMs that take this long to cross it
    int bands = 1;
    bool finest = false;    ///< no level takes narrower pulses
    bool coarsest = false;  ///< no level takes wider ones
};

/// The tables of one level, on the host; kernels/tree.hpp says how they are used.
struct LevelPlan {
    struct Stage {
        std::vector<kernels::SumRow> rows;
        std::vector<kernels::Term> terms;
        BatchPlan batches;
        kernels::Stage shape;  ///< all but its pointers
    };

    /// What a peak in a trial means.
    struct Meaning {
        double dm;
        double lag_s;  ///< by which the trial's samples follow the arrival in the highest channel
    };

    LevelPlan() = default;
    LevelPlan(const Band& band, const LevelGoal& goal);

    double sample_s = 0;
    std::vector<Stage> stages;
    std::vector<kernels::Trial> trials;  ///< none if no pulse can be so narrow in the range of DMs
    std::vector<Meaning> meanings;       ///< [trial]
    std::vector<kernels::Term> terms;    ///< of the trials
    std::vector<int> middles;            ///< [term]
    BatchPlan batches;                   ///< of the trials

    std::vector<int> channel_lags;  ///< [row]: the most samples that the tree reads back in it
    int channel_history = 0;        ///< the most of those
    std::vector<int> part_lags;     ///< [row of the last stage]: the most that the trials read back in it
    int part_history = 0;           ///< the most of those
    double dm_max = 0;              ///< of any trial
    double arrival_lag_s = 0;       ///< the most by which a peak follows the end of its sweep through its own band

    /// How many samples back a trial's boxcar begins in each row of its band, found by following the tables.
    [[nodiscard]] std::vector<int> trace(int trial) const;
};

}  // namespace hd
