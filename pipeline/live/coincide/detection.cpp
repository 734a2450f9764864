#include "pipeline/live/coincide/detection.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::beams {
namespace {

/// Seconds from here fit a double to under a microsecond, back to MJD 0.
constexpr Epoch clock_zero{.mjd = 60000, .seconds = 0};
constexpr double same_tsamp = 1e-3;

}  // namespace

double on_clock(const Beam& beam, double time_s) { return seconds_between(clock_zero, beam.header.start) + time_s; }

Header Beam::whole_header() const {
    Header whole = header;
    whole.freq_mhz = input::even_channels(top_mhz, -header.channel_mhz, channels);
    return whole;
}

Beam beam_of(Header header) {
    const std::vector<double> freq_mhz = std::exchange(header.freq_mhz, {});
    return {.header = std::move(header),
            .channels = static_cast<int>(freq_mhz.size()),
            .top_mhz = freq_mhz.empty() ? 0 : std::ranges::max(freq_mhz)};
}

Detection detection_of(std::shared_ptr<const Beam> beam, Candidate candidate, std::span<const float> dms) {
    const Candidate& c = candidate;
    const HeimdallRow row = beam->header.tsamp > 0
                                ? heimdall_row(c, beam->header, dms)
                                : HeimdallRow{.snr = c.snr, .time_s = c.time_s, .dm = c.dm, .members = c.members};
    const double when_s = on_clock(*beam, c.time_s);
    return {.beam = std::move(beam), .candidate = std::move(candidate), .row = row, .when_s = when_s};
}

double RowClock::tsamp(const HeimdallRow& row) {
    const double own = row.sample == 0 ? 0 : row.time_s / static_cast<double>(row.sample);
    if (!(own >= 1e-9 && own <= 1e4)) return last_;
    const auto near = known_.lower_bound(own * (1 - same_tsamp));
    return last_ = near != known_.end() && *near <= own * (1 + same_tsamp) ? *near : *known_.insert(own).first;
}

Detection RowClock::detection(std::shared_ptr<const Beam> beam, const HeimdallRow& row) {
    const double sample_s = tsamp(row);
    Candidate c;
    c.time_s = row.time_s;
    c.table_sample = row.sample;
    c.snr = c.snr_boxcar = row.snr;
    c.dm = row.dm;
    c.width_s = static_cast<float>(std::ldexp(sample_s, row.filter));
    c.freq_low_mhz = static_cast<float>(band_mhz_.first);
    c.freq_high_mhz = static_cast<float>(band_mhz_.second);
    c.members = row.members;
    const double when_s = on_clock(*beam, static_cast<double>(row.sample) * sample_s);
    return {.beam = std::move(beam), .candidate = std::move(c), .row = row, .when_s = when_s};
}

}  // namespace hd::beams
