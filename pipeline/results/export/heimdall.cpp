#include "pipeline/results/export/heimdall.hpp"

#include <spdlog/fmt/chrono.h>
#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/base/time/utc.hpp"

namespace hd {
namespace {

constexpr std::size_t max_trials = 1 << 24;

int nearest_trial(std::span<const float> dms, double dm) {
    if (dms.empty()) return 0;
    auto found = std::lower_bound(dms.begin(), dms.end() - 1, dm);
    if (found != dms.begin() && dm - found[-1] < *found - dm) --found;
    return static_cast<int>(found - dms.begin());
}

}  // namespace

// Each trial lies where smearing has widened a pulse by `tolerance` since the one before.
std::vector<float> heimdall_dms(const Header& header, const HeimdallTrials& trials) {
    if (header.channels() == 0) return {};
    const int half = header.channels() / 2;
    const double centre_ghz = (std::ranges::max(header.freq_mhz) - (half - 0.5) * header.channel_mhz) / 1000;
    // Microseconds of smearing for each unit of DM: within a channel, and across the band for each unit of DM error.
    const double channel2 = std::pow(8.3 * header.channel_mhz / std::pow(centre_ghz, 3), 2);
    const double band2 = channel2 * std::pow(header.channels() / 4.0, 2);
    const double width2 = std::pow(header.tsamp * 1e6, 2) + std::pow(trials.pulse_width_us, 2);
    const double tolerance2 = trials.tolerance * trials.tolerance;

    std::vector<float> dms{static_cast<float>(trials.dm_min)};
    while (dms.back() < trials.dm_max) {
        const double dm = dms.back();
        const double allowed = width2 * (tolerance2 - 1) + tolerance2 * channel2 * dm * dm;
        const double root = std::sqrt((channel2 + band2) * allowed - channel2 * band2 * dm * dm);
        dms.push_back(static_cast<float>((band2 * dm + root) / (channel2 + band2)));
        if (!(dms.back() > dm) || dms.size() > max_trials) {
            throw ConfigError(fmt::format("A DM tolerance of {} needs more than {} trials to reach DM {}. Raise it.",
                                          trials.tolerance, max_trials, trials.dm_max));
        }
    }
    return dms;
}

std::string HeimdallRow::fields() const {
    return fmt::format("{:.6g}\t{}\t{:.6f}\t{}\t{}\t{:.6g}\t{}\t{}\t{}", snr, sample, time_s, filter, dm_trial, dm,
                       members, begin, end);
}

HeimdallRow heimdall_row(const Candidate& candidate, const Header& header, std::span<const float> dms) {
    const int filter =
        static_cast<int>(std::lround(std::log2(std::clamp(candidate.width_s / header.tsamp, 1.0, 0x1p30))));
    const std::int64_t width = std::int64_t{1} << filter;
    // The middle of an even boxcar is the start of its `sample`; that of a single sample is half a sample later.
    const double place = candidate.time_s / header.tsamp + (filter == 0 ? 0 : 0.5);
    const auto sample =
        candidate.table_sample >= 0 ? candidate.table_sample : static_cast<std::int64_t>(std::floor(place));
    return {.snr = candidate.snr,
            .sample = sample,
            .time_s = static_cast<double>(sample) * header.tsamp,
            .filter = filter,
            .dm_trial = nearest_trial(dms, candidate.dm),
            .dm = candidate.dm,
            .members = candidate.members,
            .begin = std::max(sample - width / 2, std::min<std::int64_t>(sample, 0)),
            .end = sample + (width + 1) / 2};
}

std::string heimdall_stamp(const Header& header, std::int64_t first_sample) {
    using std::chrono::seconds;
    // An MJD in a double may fall a microsecond short of the whole second that it stands for.
    const auto start = std::chrono::floor<seconds>(instant_of(header.start, 2e-6));
    const seconds since(static_cast<std::int64_t>(static_cast<double>(first_sample) * header.tsamp));
    return fmt::format("{:%F-%T}", start + since);
}

int heimdall_beam(const Header& header) { return std::max(header.beam, 1); }

std::string heimdall_file_name(const Header& header, std::int64_t first_sample) {
    return fmt::format("{}_{:02}.cand", heimdall_stamp(header, first_sample), heimdall_beam(header));
}

}  // namespace hd
