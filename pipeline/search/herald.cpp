#include "pipeline/search/herald.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/group/coincide.hpp"

namespace hd {
namespace {

/// s by which two fits of one pulse may differ in the highest channel, and by which a candidate may trail an alert.
constexpr double reach_s = 30;
constexpr double remembered_s = 3600;
/// Widths, so nothing is asked of them: a first look at a wide pulse may take in only its peak.
constexpr Tolerances same_pulse{.time = 1, .dm = 4, .width = 1e9};

}  // namespace

void Herald::alert(const Candidate& candidate) {
    const auto delay = [&](float mhz) { return static_cast<float>(delay_per_dm(mhz, top_mhz_)); };
    const Hit hit{candidate.time_s,
                  static_cast<float>(candidate.dm),
                  candidate.width_s,
                  0,
                  delay(candidate.freq_high_mhz),
                  delay(candidate.freq_low_mhz)};
    // A fit in a small part of the band hardly fixes its DM, and must not silence a far brighter sweep that crosses it.
    const auto covers = [&](const auto& entry) {
        const Told& told = entry.second;
        const double apart_s = std::abs(hit.dm - told.hit.dm) * (hit.delay_bottom - hit.delay_top);
        return coincide(told.hit, hit, same_pulse) &&
               (candidate.snr < 1.5F * told.snr || apart_s < same_pulse.dm * hit.width);
    };
    const std::scoped_lock lock(mutex_);
    told_.erase(told_.begin(), told_.lower_bound(hit.time - remembered_s));
    if (std::any_of(told_.lower_bound(hit.time - reach_s), told_.upper_bound(hit.time + reach_s), covers)) {
        return;
    }
    told_.emplace(hit.time, Told{hit, candidate.snr});
    sink_.alert(candidate);
}

void Herald::candidate(const Candidate& candidate) {
    if (candidate.reason.empty()) {
        Candidate late = candidate;
        late.id = 0;
        alert(late);
    }
    const std::scoped_lock lock(mutex_);
    sink_.candidate(candidate);
}

void Herald::masked(std::span<const MaskedRegion> regions) {
    const std::scoped_lock lock(mutex_);
    sink_.masked(regions);
}

void Herald::progress(std::int64_t done, std::int64_t total) {
    const std::scoped_lock lock(mutex_);
    sink_.progress(done, total);
}

}  // namespace hd
