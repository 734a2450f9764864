#include "pipeline/search/measure/describe.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

namespace hd {
namespace {

float group_snr(const Fit& fit, std::size_t g) {
    return fit.variance[g] > 1e-6F ? fit.signal[g] / std::sqrt(fit.variance[g]) : 0;
}

/// The share of the squared S/N that goes with the strongest thirty-second of the band.
float peak_share(std::span<const Footprint> footprint) {
    const std::size_t size = std::max<std::size_t>((footprint.size() + 16) / 32, 1);
    float total = 0;
    for (const Footprint& group : footprint) total += group.weight * group.snr;
    float least = total;
    for (std::size_t first = 0; first + size <= footprint.size(); ++first) {
        float signal = total;
        float variance = 1;
        for (const Footprint& group : footprint.subspan(first, size)) {
            signal -= group.weight * group.snr;
            variance -= square(group.weight);
        }
        least = std::min(least, variance > 1e-3F ? signal / std::sqrt(variance) : 0);
    }
    return total > 0 ? 1 - square(std::max(least, 0.0F) / total) : 0;
}

Cutout cut_out(const Patch& patch) {
    const int per = kernels::divide_up(patch.rows, 32);
    Cutout cutout{kernels::divide_up(patch.rows, per), patch.bins, patch.frame.time_of(0), patch.frame.bin_s, {}};
    cutout.values.resize(patch.offset(cutout.bands));
    std::vector<float> weights(cutout.values.size());
    for (int row = 0; row < patch.rows; ++row) {
        for (int i = 0; i < patch.bins; ++i) {
            cutout.values[patch.offset(row / per) + i] += patch.values[patch.offset(row) + i];
            weights[patch.offset(row / per) + i] += patch.weights[patch.offset(row) + i];
        }
    }
    for (std::size_t i = 0; i < weights.size(); ++i) cutout.values[i] /= std::sqrt(std::max(weights[i], 1.0F));
    return cutout;
}

float masked_share(const Band& band, const Patch& patch, const Fit& fit) {
    const int bin = std::clamp(static_cast<int>(patch.frame.bin_of(fit.shape.time)), 0, patch.bins - 1);
    float present = 0;
    for (int g = fit.band.first; g < fit.band.end; ++g) present += patch.weights[patch.offset(g) + bin];
    const int rows = band.groups[fit.band.end - 1].end - band.groups[fit.band.first].first;
    return std::clamp(1 - present / static_cast<float>(rows), 0.0F, 1.0F);
}

}  // namespace

std::vector<int> outlying_groups(const Fit& fit) {
    const int groups = static_cast<int>(fit.spectrum.size());
    constexpr int reach = 7;
    std::vector<int> outliers;
    std::vector<float> near;
    for (int g = 0; groups > 4 * reach && g < groups; ++g) {
        if (group_snr(fit, g) < 6) continue;
        near.clear();
        for (int other = std::max(g - reach, 0); other < std::min(g + reach + 1, groups); ++other) {
            if (fit.variance[other] > 1e-6F) near.push_back(group_snr(fit, other));
        }
        // Scintillation can make one group several times as bright as most, but seldom eight times.
        if (group_snr(fit, g) > 5 + 8 * std::max(median(near), 0.0F)) outliers.push_back(g);
    }
    return outliers;
}

Event describe(const Band& band, const Patch& patch, const Fitter& fitter, const Fit& fit, const Boxcar& boxcar,
               float noise) {
    Event event;
    float norm = 0;
    for (int g = 0; g < patch.rows; ++g) norm += square(fit.spectrum[g]) * fit.variance[g];
    for (int g = 0; g < patch.rows; ++g) {
        event.footprint.push_back({group_snr(fit, g) / noise, fit.spectrum[g] * std::sqrt(fit.variance[g] / norm), 0,
                                   static_cast<float>(fitter.spread(fit.shape, g))});
    }
    const int middle = (fit.band.first + fit.band.end) / 2;
    const double tail = fit.shape.scatter_s * scatter_scale(band, middle);
    Candidate& out = event.candidate;
    out.time_s = fit.shape.time + tail / 2;
    for (int g = 0; g < patch.rows; ++g) {
        event.footprint[g].late_s = static_cast<float>(0.8 * fit.shape.scatter_s * scatter_scale(band, g) - tail / 2);
    }
    out.snr = std::max(fit.snr, boxcar.snr) / noise;
    out.snr_boxcar = boxcar.snr / noise;
    out.dm = fit.shape.dm;
    // For a Gaussian, the error in arrival time is sqrt(2) sigma over the S/N.
    const double lever = fit.delay_moments(band).second;
    out.dm_error =
        lever > 0 ? static_cast<float>(std::numbers::sqrt2 * fitter.spread(fit.shape, middle) / (out.snr * lever)) : 0;
    out.width_s = static_cast<float>(boxcar.width);
    std::tie(out.freq_low_mhz, out.freq_high_mhz) = band.edges_mhz(fit.band.first, fit.band.end);
    out.features = {.peak_share = peak_share(event.footprint),
                    .masked_share = masked_share(band, patch, fit),
                    .noise = noise,
                    .scatter_s = static_cast<float>(tail)};
    out.cutout = cut_out(patch);
    return event;
}

}  // namespace hd
