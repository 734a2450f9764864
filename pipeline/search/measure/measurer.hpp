#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/group.hpp"
#include "pipeline/search/clean/coverage.hpp"
#include "pipeline/search/device/cutter.hpp"
#include "pipeline/search/measure/fit.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "pipeline/search/sift/event.hpp"

namespace hd {

/// Measures groups of hits exactly, from the channels' pyramid. The device cuts the pictures and the host fits them.
///
/// A measurement uses only the data from history() before the end of its hit's sweep to ahead() after it, so it is the
/// same whenever it is made.
class Measurer {
public:
    /// `ahead` is in seconds.
    Measurer(const Plan& plan, double ahead, Arena& arena);

    /// Samples of `level` before the end of a hit's sweep that its measurement may read.
    [[nodiscard]] std::int64_t history(int level) const;
    [[nodiscard]] double ahead() const { return ahead_; }
    /// s. An event's time is at most this long before the end of its hit's sweep.
    [[nodiscard]] double reach() const;

    /// The data in which to measure.
    struct Data {
        kernels::Backend& backend;
        const Pyramid& channels;
        const Coverage& coverage;
        std::int64_t end;  ///< of the pyramid's samples at level 0
    };

    /// Returns, for each group, its events that reach their thresholds: the best fit, and any understudy.
    std::vector<std::vector<Event>> measure(std::span<const Group> groups, const Data& data);

private:
    struct Job;

    void run(std::vector<Job>& jobs, const Data& data);
    void order(Job& job, const Data& data);
    [[nodiscard]] bool has_strayed(const Job& job, float snr) const;
    void take_look(Job& job, const Data& data) const;
    void take_fit(Job& job, const Data& data) const;
    void take_final(Job& job, const Data& data) const;
    [[nodiscard]] float undispersed_snr(const Job& job, const Data& data) const;
    [[nodiscard]] Frame frame(const Job& job, const Data& data, int level, double dm) const;
    [[nodiscard]] int level_for(double width, double least_bins, double dm) const;
    [[nodiscard]] Patch patch(const Job& job, int picture, const Data& data) const;
    [[nodiscard]] Fitter::Freedom freedom() const;

    const Plan& plan_;
    double ahead_;
    double dm_max_;  ///< a fit may go a little past the last trial
    int bands_;
    const double* delays_;
    Cutter cutter_;
};

}  // namespace hd
