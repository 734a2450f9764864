#include <algorithm>

#include "pipeline/base/statistics.hpp"
#include "pipeline/search/score/model.hpp"

namespace hd {
namespace {

/// Calls `take` with the name and value of each input. What is measured on noisy data is given both as a size and as a
/// significance, since a faint event has much by chance, and a bright one little that is significant.
void each_input(const Candidate& c, const auto& take) {
    const Features& f = c.features;
    const float snr = (c.snr + f.shadow_snr) * f.noise;  // against white noise, as the evidence was measured
    const auto soft = [](float value, float unit) { return std::asinh(value / unit); };
    const auto power = [&](const char* size, const char* significance, float share) {
        take(size, soft(share, 0.1F));
        take(significance, soft(share * snr * snr, 10) / 2);
    };
    const auto rival = [&](const char* size, const char* significance, float other_snr, float by_chance) {
        take(size, soft((other_snr - by_chance) / snr, 0.2F));
        take(significance, soft(other_snr - by_chance, 2));
    };
    take("snr", std::log(c.snr / 20));
    take("faintness", 2 * square(7 / std::max(c.snr, 5.0F)) - 0.5F);
    take("boxcar_ratio", soft(c.snr_boxcar / c.snr - 0.93F, 0.06F));
    take("zero_dm_ratio", 3 * f.zero_dm_ratio - 1);
    take("peak_share", 4 * f.peak_share - 1);
    take("masked_share", 3 * f.masked_share);
    take("noise", soft(f.noise - 1, 0.2F));
    take("scattering", soft(f.scatter_s / c.width_s, 0.4F));
    take("shadow_share", soft(f.shadow_snr / c.snr, 0.1F));
    take("clipped_share", soft(f.clipped_share, 0.005F) / 2);
    take("restored_share", 2 * f.restored_share - 0.5F);
    take("gap_share", 5 * f.gap_share - 0.5F);
    take("line_ratio", f.line_ratio > 0 ? soft(f.line_ratio - 1, 0.04F) / 2 : -2);
    take("sweep_widths", soft(std::min(f.sweep_widths, 300.0F), 1) - 3);
    take("smear_widths", soft(f.smear_widths, 0.1F) - 1);
    take("band_share", std::log(f.band_share) + 1);
    const float bend = (f.sweep_index - 2) / f.sweep_index_error;
    take("bend", soft(bend / snr, 0.1F));
    take("bend_sigmas", soft(bend, 2));
    take("bend_squared", soft(square(bend), 4));
    take("sweep_index_error", std::log(std::clamp(f.sweep_index_error, 0.03F, 30.0F)) / 2);
    power("stagger", "stagger_sigmas", f.stagger_share);
    take("widening", soft(f.widening, 0.4F));
    take("squareness", soft(f.squareness, 1));
    take("squareness_sigmas", soft(f.squareness * snr, 10));
    power("before", "before_sigmas", f.before_share);
    power("after", "after_sigmas", f.after_share);
    take("edge_step", 2.5F * std::clamp(f.edge_step, -0.5F, 2.0F) - 1);
    take("edge", soft(f.edge_snr / snr, 0.2F));
    take("edge_sigmas", soft(f.edge_snr, 3));
    power("patchy", "patchy_sigmas", f.patchy_share);
    power("grain", "grain_sigmas", f.grain_share);
    rival("stray", "stray_sigmas", std::max(f.stray_snr, 2.0F), 2);
    rival("crossing", "crossing_sigmas", std::max(f.crossing_snr, 1.5F), 1.5F);
    rival("echo", "echo_sigmas", std::max(f.echo_snr, 2.5F), 2.5F);
    take("unrest", soft(f.unrest - 1, 0.4F));
    take("unrest_outside", soft(f.unrest_outside - 1, 0.4F));
    take("low_frequency", std::log(std::max(c.freq_low_mhz, 1.0F) / 1000));
    take("high_frequency", std::log(std::max(c.freq_high_mhz, 1.0F) / 1000));
}

}  // namespace

std::optional<ScoreInputs> score_inputs(const Candidate& candidate) {
    ScoreInputs inputs;
    each_input(candidate, [&](const char* /*name*/, float value) { inputs.push_back(value); });
    if (!std::ranges::all_of(inputs, [](float value) { return std::isfinite(value); })) return {};
    return inputs;
}

std::vector<std::string> score_input_names() {
    std::vector<std::string> names;
    each_input({}, [&](const char* name, float /*value*/) { names.emplace_back(name); });
    return names;
}

}  // namespace hd
