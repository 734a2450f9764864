#pragma once

#include <span>
#include <vector>

#include "hd/records.hpp"
#include "pipeline/search/clean/noise_history.hpp"
#include "pipeline/search/measure/cutter.hpp"
#include "pipeline/search/measure/fit.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Measures groups of hits exactly. Pictures are cut from the pyramid, and the host fits them.
///
/// A measurement uses only the levels of its hit's scale and finer ones, from history() before the end of the hit's
/// sweep to ahead() after it. So it is the same whenever it is made, unless its stretch is cut short.
class Measurer {
public:
    /// The highest DM that a fit may reach. It tells a burst that lies beyond the search.
    static double dm_reach(const Plan& plan) {
        return plan.tells_dm() ? 1.5 * plan.dm_max + Limits::local_dm : plan.dm_min;
    }
    /// The samples of a level before the end of a hit's sweep that its measurement may read.
    struct History {
        std::int64_t samples;  ///< at the top of the band
        double slope;          ///< and so many fewer for each unit of delay

        [[nodiscard]] std::int64_t at(double delay) const { return samples - static_cast<int>(slope * delay); }
    };
    static History history(const Plan& plan, int level);
    /// s after the end of its sweep that the measurement of a hit of this width may read.
    static double ahead(double width) { return ahead_s + 2 * width; }
    /// s. An event's time is at most this long before the end of its hit's sweep.
    static double reach(const Plan& plan, int scale);
    /// The coarsest level whose hits may be measured on the spectra as they came; negative if there is none.
    static int source_level(const Plan& plan);

    Measurer(const Plan& plan, const Sizes& sizes, Arena& arena);

    /// The data in which to measure.
    struct Data : Cutter::Data {
        const NoiseHistory& noise;
        float skewness;  ///< of the noise in one sample
    };

    /// One measurement for each group, in their order.
    std::vector<Measurement> measure(std::span<const Group> groups, const Data& data);

private:
    struct Job;

    void run(std::vector<Job>& jobs, const Data& data);
    void order(Job& job, const Data& data);
    [[nodiscard]] static float noise_left(const Job& job, const Frame& frame, const Data& data);
    [[nodiscard]] Pictures pictures(const Job& job, int which, const Data& data) const;
    void take_look(Job& job, const Data& data) const;
    void take_comparison(Job& job, const Data& data) const;
    void take_fit(Job& job, const Data& data) const;
    void take_final(Job& job, const Data& data) const;
    [[nodiscard]] bool holds(const Job& job, int level, double dm) const;
    [[nodiscard]] int coarsest_for(const Job& job) const;
    [[nodiscard]] int level_for(const Job& job) const;
    [[nodiscard]] Freedom freedom(const Job& job) const;

    const Plan& plan_;
    std::int64_t most_cells_;
    Cutter cutter_;
};

}  // namespace hd
