#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/group/triage.hpp"
#include "pipeline/search/group/upper_band.hpp"
#include "pipeline/search/score/model.hpp"
#include "pipeline/search/sift/provisional.hpp"

namespace hd {

/// Makes candidates of groups: it chooses those to measure, sifts their events, and scores and numbers the results.
/// A search gives it fresh groups and measurements, and a replay stored ones.
class CandidateFinder {
public:
    /// Returns the events of some groups, each with a number in Candidate::event if it was measured.
    using Measure = std::function<std::vector<Event>(std::span<const Group>, Records&)>;
    /// Measures groups as if the data ended at some time.
    using MeasureUntil = std::function<std::vector<Measurement>(std::span<const Group>, double)>;

    /// `plan` must outlive it. With `live` it also gives provisional candidates.
    CandidateFinder(const Plan& plan, bool live, Measure measure);

    /// Takes records.groups, and fills in the candidates. For each scale, all the groups whose sweeps end before
    /// `due` have now been given, and can be measured.
    void take(std::span<const double> due, Records& records);

    /// Follows take(). In a stream, it takes records.hits and fills records.early. Nothing else depends on it.
    void take_early(std::span<const Dedisperser::Progress> progress, const MeasureUntil& measure, Records& records);

    double measure_s = 0, sift_s = 0;  ///< spent so far

private:
    const Plan& plan_;
    Measure measure_;
    Triage triage_;
    UpperBandGroups upper_band_;
    Sifter sifter_;
    ScoreModel model_;
    std::optional<ProvisionalCandidates> provisional_;
    std::int64_t count_ = 0;
};

}  // namespace hd
