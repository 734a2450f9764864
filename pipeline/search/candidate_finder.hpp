#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/group/prompt.hpp"
#include "pipeline/search/group/triage.hpp"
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

    /// Follows take() in a stream, and measures ahead of their turn the hits in `records` and `previews` that could not
    /// otherwise be announced in time. It adds to records.early and records.provisional, and no final candidate depends
    /// on it.
    void take_ahead(std::span<const Dedisperser::Progress> progress, std::span<const Hit> previews,
                    const MeasureUntil& measure, Records& records);

    double measure_s = 0, sift_s = 0;  ///< spent so far

private:
    const Plan& plan_;
    Measure measure_;
    Triage triage_;
    PromptGroups upper_band_, wide_;
    Sifter sifter_;
    ScoreModel model_;
    std::optional<ProvisionalCandidates> provisional_;
    std::int64_t count_ = 0;
};

}  // namespace hd
