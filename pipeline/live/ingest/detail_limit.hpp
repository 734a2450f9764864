#pragma once

#include <cmath>
#include <deque>

#include "hd/records.hpp"

namespace hd::ingest {

/// Keeps a pulsar or a storm from filling the disk with what only plots and replays need. Every group, fit, trigger and
/// candidate is kept.
class DetailLimit {
public:
    /// Beyond these, only the best hit of each group is kept. Noise gives 10 to 60 a second.
    static constexpr double hits_per_second = 100, hits_at_once = 100'000;
    /// At one DM. Beyond them, a fit keeps its cut-out only if it is the brightest.
    static constexpr int cutouts_per_minute = 30;

    /// `now_s` is the end of the data that have been read.
    void apply(Records& records, double now_s);

private:
    struct Kept {
        double at_s, dm;
        float snr;
    };

    void thin_hits(Records& records, double now_s);
    bool keeps_cutout(const Candidate& fit, double now_s);

    double hits_left_ = hits_at_once;
    double counted_s_ = 0;
    double thinned_until_s_ = -HUGE_VAL;  ///< the time of the latest hit left out
    std::deque<Kept> cutouts_;            ///< of the last minute
};

}  // namespace hd::ingest
