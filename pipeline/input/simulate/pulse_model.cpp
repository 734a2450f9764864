// In one channel a pulse is the convolution of four shapes: its own Gaussian, the exponential tail of scattering, the
// boxcar that dispersion sweeps across the channel, and the boxcar of one sample. Convolving with a boxcar is taking
// a difference of an integral, so the result is a second difference of the second integral of the first two, which
// has a closed form. Times here are in samples.

#include "pipeline/input/simulate/pulse_model.hpp"

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "hd/error.hpp"
#include "pipeline/input/simulate/noise.hpp"

namespace hd {
namespace {

constexpr double sigmas_per_fwhm = 2.3548200450309493;
/// Beyond these the Gaussian and the tail are under 10^-6 of their peaks.
constexpr double gaussian_reach = 5.5;
constexpr double tail_reach = 14;
/// Exact values that one pulse may take, over all channels: about a minute's work.
constexpr double max_points = 5e8;

double normal_density(double z) { return std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2; }

/// The second integral, up to x, of a unit Gaussian of width sigma convolved with a unit exponential of scale tau.
double second_integral(double x, double sigma, double tau) {
    const double z = x / sigma;
    const double density = normal_density(z);
    const double below = normal_below(z);
    const double gaussian = x * below + sigma * density;
    if (tau == 0) return gaussian;
    // What scattering holds back at x. For large u the product overflows, and Mills's ratio takes over.
    const double ratio = sigma / tau;
    const double u = ratio - z;
    const double held = u < 30 ? std::exp(ratio * (ratio / 2 - z)) * normal_below(-u)
                               : density / u * (1 - (1 - (3 - 15 / (u * u)) / (u * u)) / (u * u));
    return gaussian - tau * (below - held);
}

void check(std::string_view what, double value, double low, double high) {
    if (value >= low && value <= high) return;
    throw ConfigError(fmt::format("A pulse's {} is {}, but must be from {:g} to {:g}.", what, value, low, high));
}

}  // namespace

double arrival_s(const Pulse& pulse, double freq_mhz, double bottom_mhz, double top_mhz) {
    const double dispersed = pulse.time_s + pulse.dm * delay_per_dm(freq_mhz, top_mhz);
    if (pulse.drift_mhz_per_s == 0) return dispersed;
    const double centre = pulse.band_centre_mhz == 0 ? (bottom_mhz + top_mhz) / 2 : pulse.band_centre_mhz;
    return dispersed + (freq_mhz - centre) / pulse.drift_mhz_per_s;
}

double smear_s(double dm, double freq_mhz, double channel_mhz) {
    return 2 * dispersion_constant * std::abs(dm) * channel_mhz / (freq_mhz * freq_mhz * freq_mhz);
}

/// One channel's share of the pulse, with unit area.
struct PulseModel::Profile {
    double centre, sigma, smear, tau;

    [[nodiscard]] double begins() const { return std::floor(centre - smear / 2 - gaussian_reach * sigma); }
    [[nodiscard]] double ends() const {
        return std::floor(centre + smear / 2 + gaussian_reach * sigma + tail_reach * tau) + 1;
    }
    [[nodiscard]] std::int64_t first() const { return static_cast<std::int64_t>(begins()); }
    [[nodiscard]] std::int64_t end() const { return static_cast<std::int64_t>(ends()); }

    [[nodiscard]] double in_sample(std::int64_t sample) const {
        const auto before = [&](double x) {
            return (second_integral(x + smear / 2, sigma, tau) - second_integral(x - smear / 2, sigma, tau)) / smear;
        };
        const double x = static_cast<double>(sample) - centre;
        return before(x + 1) - before(x);
    }
};

PulseModel::Profile PulseModel::profile(double freq_mhz) const {
    const double tsamp = header_->tsamp;
    const double arrival = arrival_s(pulse_, freq_mhz, bottom_mhz_, top_mhz_);
    const double smear = smear_s(pulse_.dm, freq_mhz, header_->channel_mhz);
    const double ratio = middle_mhz_ * middle_mhz_ / (freq_mhz * freq_mhz);
    const double tau = pulse_.scattering_s * ratio * ratio / tsamp;
    // The least smear is too small to see, and large enough for the differences to keep their digits.
    return {.centre = arrival / tsamp,
            .sigma = sigma_,
            .smear = std::max(smear / tsamp, 0.01 * std::max(sigma_, 0.1)),
            .tau = tau};
}

double PulseModel::spectrum(double freq_mhz) const {
    if (pulse_.band_fwhm_mhz == 0) return 1;
    // The mean over the channel, which may be wider than the pulse's band.
    const double sigma = pulse_.band_fwhm_mhz / sigmas_per_fwhm;
    const double distance = std::abs(freq_mhz - pulse_.band_centre_mhz);
    const double half = header_->channel_mhz / 2;
    if (distance - half > gaussian_reach * sigma) return 0;
    return normal_below((half - distance) / sigma) - normal_below((-half - distance) / sigma);
}

PulseModel::PulseModel(const Header& header, const Pulse& pulse) : header_(&header), pulse_(pulse) {
    check("time (s)", pulse.time_s, -1e9, 1e9);
    check("DM", pulse.dm, -1e6, 1e6);
    check("width (s)", pulse.fwhm_s, 0, 1e6 * header.tsamp);
    check("S/N", pulse.snr, 0, 1e12);
    check("band centre (MHz)", pulse.band_centre_mhz, 0, 1e7);
    check("bandwidth (MHz)", pulse.band_fwhm_mhz, 0, 1e7);
    check("scattering time (s)", pulse.scattering_s, 0, 1e4);
    check("drift (MHz/s)", pulse.drift_mhz_per_s, -1e15, 1e15);
    const auto [bottom, top] = std::ranges::minmax(header.freq_mhz);
    top_mhz_ = top;
    bottom_mhz_ = bottom;
    middle_mhz_ = (bottom + top) / 2;
    if (pulse_.band_centre_mhz == 0) pulse_.band_centre_mhz = middle_mhz_;
    sigma_ = std::max(pulse.fwhm_s / sigmas_per_fwhm / header.tsamp, 1e-3);
    stride_ = std::max<std::int64_t>(static_cast<std::int64_t>(sigma_ / 8), 1);

    double points = 0;
    for (const double freq : header.freq_mhz) {
        const Profile shape = profile(freq);
        check("arrival (samples)", shape.centre, -1e15, 1e15);
        points += (shape.ends() - shape.begins()) / static_cast<double>(stride_);
    }
    check("extent with smearing and scattering (points in all channels)", points, 0, max_points);

    // The matched filter's S/N is the root of the sum of squares. A sum over a shape as smooth as a Gaussian needs
    // only one term for each sigma.
    const std::int64_t step = std::max<std::int64_t>(static_cast<std::int64_t>(sigma_), 1);
    double squares = 0;
    first_ = std::numeric_limits<std::int64_t>::max();
    end_ = std::numeric_limits<std::int64_t>::min();
    for (const double freq : header.freq_mhz) {
        const double gain = spectrum(freq);
        if (gain == 0) continue;
        const Profile shape = profile(freq);
        first_ = std::min(first_, shape.first());
        end_ = std::max(end_, shape.end());
        for (std::int64_t t = shape.first(); t < shape.end(); t += step) {
            squares += std::pow(gain * shape.in_sample(t), 2) * static_cast<double>(step);
        }
    }
    if (!(squares > 0)) {
        throw ConfigError(fmt::format("A pulse centred on {} MHz misses the band, {} to {} MHz. Move it or widen it.",
                                      pulse_.band_centre_mhz, bottom, top));
    }
    amplitude_ = pulse.snr / std::sqrt(squares);
}

void PulseModel::visit(std::int64_t first, std::int64_t end, const Visitor& visitor) const {
    if (end <= first_ || first >= end_) return;
    std::vector<float> values;
    for (int c = 0; c < header_->channels(); ++c) {
        const Profile shape = profile(header_->freq_mhz[c]);
        const std::int64_t from = std::max(shape.first(), first);
        const std::int64_t to = std::min(shape.end(), end);
        if (from >= to) continue;
        const double gain = amplitude_ * spectrum(header_->freq_mhz[c]);
        if (gain == 0) continue;
        values.resize(to - from);
        // Exact values are counted from the profile's start, so that they do not depend on where the data are cut.
        std::int64_t t = from;
        std::int64_t knot = t - (t - shape.first()) % stride_;
        for (double left = shape.in_sample(knot); t < to; knot += stride_) {
            const double right = shape.in_sample(knot + stride_);
            const double slope = (right - left) / static_cast<double>(stride_);
            for (; t < std::min(knot + stride_, to); ++t) {
                values[t - from] = static_cast<float>(gain * (left + slope * static_cast<double>(t - knot)));
            }
            left = right;
        }
        visitor(c, from, values);
    }
}

void PulseModel::add(std::int64_t first, std::span<float> spectra) const {
    const std::int64_t channels = header_->channels();
    const std::int64_t end = first + std::ssize(spectra) / channels;
    if (end <= first_ || first >= end_) return;
    visit(first, end, [&](int channel, std::int64_t t, std::span<const float> values) {
        for (const float value : values) spectra[(t++ - first) * channels + channel] += value;
    });
}

}  // namespace hd
