#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/header.hpp"
#include "pipeline/live/coincide/pointing.hpp"
#include "pipeline/live/triggers/json.hpp"
#include "pipeline/results/export/heimdall.hpp"

namespace hd::beams {

/// One beam during one observation.
struct Beam {
    Header header;  ///< without its frequencies
    int channels = 0;
    double top_mhz = 0;     ///< the highest channel; 0 if not known
    std::uint64_t key = 0;  ///< differs between beams, even if their numbers do not
    int from_one = 1;       ///< its number for Heimdall
    bool has_mjd = true;
    TriggerMarks marks{};  ///< if it came with a trigger
    std::optional<Direction> position{};
    std::shared_ptr<const Pointing> pointing{};

    /// With evenly spaced channels.
    [[nodiscard]] Header whole_header() const;
};

/// What became of a detection: the last four fields but one of its row in _all.cand.
struct Verdict {
    int beams = 1;
    std::uint32_t mask = 0;
    int best_beam = 1;
    float best_snr = 0;
};

/// A candidate of one beam.
struct Detection {
    std::shared_ptr<const Beam> beam;
    Candidate candidate;
    HeimdallRow row;
    double when_s = 0;  ///< in the highest channel, by on_clock()

    // The Matcher's.
    std::optional<Verdict> verdict{};
    std::vector<std::uint64_t> led{};  ///< the keys of its event's beams, if that was formed around it
};

/// A time from the start of the beam's observation, on the clock that all beams share.
double on_clock(const Beam& beam, double time_s);

/// `header` without its frequencies, of which only the highest and their number are kept.
Beam beam_of(Header header);

/// `dms` are Heimdall's trials. Without a sample time, the row has only the time, S/N and DM.
Detection detection_of(std::shared_ptr<const Beam> beam, Candidate candidate, std::span<const float> dms);

/// Makes detections of Heimdall's rows, whose times have too few digits to be compared. It finds the sample time from
/// them, and gives all rows that agree on it the same.
class RowClock {
public:
    /// `band_mhz` is the low and the high edge, or zeros.
    explicit RowClock(std::pair<double, double> band_mhz) : band_mhz_(band_mhz) {}

    /// Learns from a row. The later it is, the more it tells.
    double tsamp(const HeimdallRow& row);
    Detection detection(std::shared_ptr<const Beam> beam, const HeimdallRow& row);

private:
    std::pair<double, double> band_mhz_;
    std::set<double> known_;
    double last_ = 0;
};

}  // namespace hd::beams
