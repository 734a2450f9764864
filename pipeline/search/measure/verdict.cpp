#include "pipeline/search/measure/verdict.hpp"

#include "pipeline/search/measure/measurer.hpp"

namespace hd {

SiftingRules rules_of(const Plan& plan) {
    return {.sweep_s = plan.sweep(Measurer::dm_reach(plan)),
            .width_max = plan.width_max,
            .slow_width_max = plan.slow_width_max,
            .tells_dm = plan.tells_dm() && plan.removed_dm < Limits::local_dm,
            .tells_narrow = plan.band.layout().tells_narrow(),
            .dm_min = plan.dm_min,
            .dm_max = plan.dm_max,
            .removed_dm = plan.removed_dm};
}

double own_sweep_s(const Candidate& candidate) {
    return candidate.freq_low_mhz > 0 ? candidate.dm * delay_per_dm(candidate.freq_low_mhz, candidate.freq_high_mhz)
                                      : 0;
}

std::string_view own_fault(const Event& event, const SiftingRules& rules) {
    const Candidate& candidate = event.candidate;
    const Features& features = candidate.features;
    // Where its channels are often loud, less is enough to put an event down to them.
    const float narrow =
        narrow_share * std::lerp(1.0F, 2.0F / 3, ramp_between(features.clipped_share, quiet_share, 10 * quiet_share));
    // One scintle may hold most of a burst. The rest then stands by itself, on a plain sweep through quiet channels.
    const bool is_plain_sweep =
        candidate.dm > loud_sigmas * candidate.dm_error && (!rules.tells_dm || event.dispersion_snr > loud_sigmas);
    const bool goes_on = square(candidate.snr) * (1 - features.peak_share) > square(event.threshold) &&
                         is_plain_sweep && features.clipped_share < 4 * quiet_share;
    if (rules.tells_narrow && features.peak_share > narrow && !goes_on) return "narrow";
    if (rules.tells_dm && candidate.dm < Limits::local_dm) return "zero-dm";
    const float gain = square(candidate.snr) * (square(features.line_ratio) - 1);
    if (features.line_ratio > chirp_ratio && gain > 2 * parameter_price) return "chirp";
    if (features.clipped_share > quiet_share && features.gap_share > broken_share &&
        candidate.snr * (1 - features.gap_share) < event.threshold) {
        return "broken";
    }
    // The best boxcar of a pulse may be twice as wide as the widest that was sought.
    const double dispersed = rules.tells_dm ? own_sweep_s(candidate) / Limits::slow_sweep_widths : 0;
    if (candidate.width_s > 2 * std::clamp(dispersed, rules.width_max, rules.slow_width_max)) return "wide";
    // A search of one DM is for a known source, whose DM may have been given a little too high.
    if (rules.dm_min > 0 && rules.dm_min < rules.dm_max &&
        candidate.dm + real_sigmas * candidate.dm_error < rules.dm_min)
        return "out-of-range";
    return {};
}

}  // namespace hd
