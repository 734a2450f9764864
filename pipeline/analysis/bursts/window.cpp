#include "pipeline/analysis/bursts/window.hpp"

#include <cmath>

#include "pipeline/results/export/cut.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd::bursts {
namespace {

/// Fewer values than this tell too little of a channel's noise.
constexpr int least_noise_bins = 16;
/// Noise, even that of few degrees of freedom, seldom strays by this many deviations.
constexpr double wild_sigmas = 6;

struct Moments {
    double mean = 0, deviation = HUGE_VAL;
    int count = 0;
};

/// Of the values that are not wild by an earlier estimate.
Moments moments_of(std::span<const float> before, std::span<const float> after, const Moments& earlier) {
    double sum = 0, squares = 0;
    int count = 0;
    for (const auto part : {before, after}) {
        for (const float value : part) {
            const double excess = value - earlier.mean;
            if (!(std::abs(excess) < wild_sigmas * earlier.deviation)) continue;
            sum += excess;
            squares += excess * excess;
            ++count;
        }
    }
    if (count < least_noise_bins) return {0, 0, count};
    // With these degrees of freedom it is the reciprocal, by which values are scaled, that has no bias.
    return {earlier.mean + sum / count, std::sqrt(std::max(squares - sum * sum / count, 0.0) / (count - 2.5)), count};
}

}  // namespace

std::vector<MaskedRegion> masks_of(const Store& store) {
    std::vector<MaskedRegion> regions = store.origin().extent.user_mask;
    store.each_stretch(false, [&](const Records& records) {
        regions.insert(regions.end(), records.masks.begin(), records.masks.end());
    });
    return regions;
}

Window::Window(const Source& source, double dm, Interval times, std::int64_t bin_samples,
               std::span<const MaskedRegion> masks)
    : header(&source.header()),
      dm(dm),
      bin_samples(bin_samples),
      first_s(std::floor(times.first_s / header->tsamp + 1e-6) * header->tsamp),
      bin_s(static_cast<double>(bin_samples) * header->tsamp),
      bins(std::max(static_cast<int>(std::ceil((times.end_s - first_s) / bin_s - 1e-6)), 1)) {
    const std::vector<int> order = descending_channels(*header);
    std::vector<std::size_t> places(order.size());
    for (const int number : order) {
        const double freq_mhz = header->freq_mhz[number];
        const double delay = delay_per_dm(freq_mhz, header->freq_mhz[order.front()]);
        const double sample = (first_s + header->dm_left(dm) * delay) / header->tsamp;
        places[number] = channels.size();
        channels.push_back(
            {number, freq_mhz, delay, std::llround(sample), (std::round(sample) - sample) * header->tsamp});
    }
    values_.resize(channels.size() * bins);
    read(source);
    const auto [first, last] = std::minmax(channels.front().first_sample, channels.back().first_sample);
    for (const MaskedRegion& region : masks) {
        if (region.end_sample <= first || region.first_sample >= last + bins * bin_samples) continue;
        for (int c = std::max(region.first_channel, 0); c < std::min(region.end_channel, header->channels()); ++c)
            blank(places[c], region.first_sample, std::min(region.end_sample, endless));
    }
}

void Window::read(const Source& source) {
    const float share = 1 / static_cast<float>(bin_samples);
    each_sample(
        source, [&](std::size_t /*channel*/) { return std::pair(0, bins); },
        [&](const kernels::Spectra& spectra, int t, std::size_t c, int bin) {
            values_[c * bins + bin] += share * kernels::intensity(spectra, t, channels[c].number);
        });
    for (std::size_t c = 0; c < channels.size(); ++c) {
        blank(c, -endless, 0);
        blank(c, header->samples, endless);
    }
}

void Window::blank(std::size_t channel, std::int64_t first_sample, std::int64_t end_sample) {
    const auto within = [&](std::int64_t sample) {
        return std::clamp<std::int64_t>(sample - channels[channel].first_sample, 0, bins * bin_samples);
    };
    if (within(first_sample) >= within(end_sample)) return;
    float* const own = &values_[channel * bins];
    std::fill(own + within(first_sample) / bin_samples, own + (within(end_sample) + bin_samples - 1) / bin_samples,
              NAN);
}

void Window::blank(const Candidate& other) {
    const double reach_s = blanked_widths * other.width_s;
    for (std::size_t c = 0; c < channels.size(); ++c) {
        const double time_s = other.time_s + header->dm_left(other.dm) * channels[c].delay;
        blank(c, std::llround((time_s - reach_s) / header->tsamp),
              std::llround((time_s + reach_s) / header->tsamp) + 1);
    }
}

int Window::bin_at(double time_s) const {
    return static_cast<int>(std::clamp<double>((time_s - first_s) / bin_s, 0, bins));
}

void Window::normalise(Interval signal, Interval kept) {
    const int kept_first = bin_at(kept.first_s), kept_end = bin_at(kept.end_s + bin_s);
    for (std::size_t c = 0; c < channels.size(); ++c) {
        const std::span own = std::span(values_).subspan(c * bins, bins);
        const auto before = own.first(bin_at(signal.first_s)), after = own.subspan(bin_at(signal.end_s));
        const Moments noise = moments_of(before, after, moments_of(before, after, {}));
        const double bin_sigmas = std::sqrt(static_cast<double>(bin_samples));
        const auto scale = static_cast<float>(noise.deviation > 0 ? 1 / (noise.deviation * bin_sigmas) : NAN);
        const auto wild = static_cast<float>(wild_sigmas / bin_sigmas);
        for (int i = 0; i < bins; ++i) {
            const float value = (own[i] - static_cast<float>(noise.mean)) * scale;
            own[i] = std::abs(value) < (i >= kept_first && i < kept_end ? HUGE_VALF : wild) ? value : NAN;
        }
    }
}

}  // namespace hd::bursts
