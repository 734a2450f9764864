// The background: the candidates of a search of the same data with the order of the channels reversed. The sweeps that
// it follows rise in frequency, which none from the sky does, while noise and most interference favour neither way.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "hd/search.hpp"
#include "pipeline/search/score/model.hpp"

namespace hd {

/// Searches a source with the user's mask.
using SearchOnce = std::function<Summary(const Source&, std::span<const MaskedRegion>, Sink&)>;

/// Searches for `sink`, and then for the background, which goes into the summary. Its candidates have the frequencies
/// at which they really lie, and `model` scores them by those. Throws ConfigError for a stream.
Summary search_with_background(const Source& source, std::span<const MaskedRegion> mask, Sink& sink,
                               const ScoreModel& model, const SearchOnce& search);

/// How often the background of one or more observations gave a candidate as convincing as a given one.
class FalseAlarms {
public:
    void add(const Background& background);

    /// Sets its false_per_hour. It counts itself among the false, so a candidate that beats all of them gets one over
    /// the hours searched, as a limit; and k false candidates are expected with a rate up to k over the hours.
    void rate(Candidate& candidate) const;

    [[nodiscard]] double seconds() const { return seconds_; }

private:
    double seconds_ = 0;
    mutable std::vector<std::pair<float, float>> ranks_;  ///< score and S/N; sorted when they are first needed
    mutable bool sorted_ = true;
};

/// Such as "12" or "<0.25"; "-" if it has no rate.
std::string false_rate_text(const Candidate& candidate);

}  // namespace hd
