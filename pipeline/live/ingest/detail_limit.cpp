#include "pipeline/live/ingest/detail_limit.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/results/sources/dm_match.hpp"

namespace hd::ingest {

void DetailLimit::thin_hits(Records& records, double now_s) {
    hits_left_ = std::min(hits_left_ + hits_per_second * (now_s - std::exchange(counted_s_, now_s)), hits_at_once);
    if (const auto hits = static_cast<double>(records.hits.size()); hits <= hits_left_) {
        hits_left_ -= hits;
    } else {
        thinned_until_s_ = std::max(thinned_until_s_, std::ranges::max(records.hits, {}, &Hit::time).time);
        records.hits = {};
    }
    for (const Group& group : records.groups) {
        if (group.best.time <= thinned_until_s_) records.hits.push_back(group.best);
    }
}

bool DetailLimit::keeps_cutout(const Candidate& fit, double now_s) {
    while (!cutouts_.empty() && cutouts_.front().at_s < now_s - 60) cutouts_.pop_front();
    int alike = 0;
    bool brightest = true;
    for (const Kept& kept : cutouts_) {
        if (std::abs(kept.dm - fit.dm) > dm_tolerance(fit.dm, fit.dm_error)) continue;
        ++alike;
        brightest = brightest && kept.snr < fit.snr;
    }
    if (alike >= cutouts_per_minute && !brightest) return false;
    cutouts_.push_back({now_s, fit.dm, fit.snr});
    return true;
}

void DetailLimit::apply(Records& records, double now_s) {
    thin_hits(records, now_s);
    for (Measurement& measurement : records.measurements) {
        bool kept = false;
        for (Event& event : measurement.events) {
            // Further fits at the first one's DM are mostly its shadows, and do not count.
            const Candidate& fit = event.candidate;
            const bool further =
                &event != measurement.events.data() &&
                std::abs(fit.dm - measurement.events.front().candidate.dm) <= dm_tolerance(fit.dm, fit.dm_error);
            if (!further) kept = keeps_cutout(fit, now_s);
            if (kept) continue;
            event.candidate.cutout = {};
            event.footprint = {};
        }
    }
}

}  // namespace hd::ingest
