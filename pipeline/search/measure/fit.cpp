#include "pipeline/search/measure/fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "kernels/cpu/respond.hpp"

namespace hd {
namespace {

using kernels::cpu::response_rows;

/// Whether a fit with a further parameter is the better. A bright pulse must also gain more than the model's own error.
bool pays(const Fit& with, const Fit& without) {
    return square(with.snr) > square(without.snr) * 1.002F + parameter_price;
}

float weighted_snr(const Fit& fit, std::span<const float> spectrum) {
    float signal = 0;
    float variance = 0;
    for (std::size_t g = 0; g < spectrum.size(); ++g) {
        signal += spectrum[g] * fit.signal[g];
        variance += square(spectrum[g]) * fit.variance[g];
    }
    return variance > 0 ? signal / std::sqrt(variance) : 0;
}

/// One step along one parameter: tries a step either way, then the top of the parabola. `merit(x)` is the value at x
/// steps from here. Returns the best x tried, and raises `best` to its value.
template <class Merit>
double line_step(float& best, Merit merit) {
    const float here = best;
    const float before = merit(-1.0);
    const float after = merit(1.0);
    const float bend = 2 * here - before - after;
    const double top = bend > 0 ? std::clamp((after - before) / (2.0 * bend), -2.0, 2.0) : (after > before ? 2 : -2);
    double chosen = 0;
    for (const auto& [x, value] :
         {std::pair(-1.0, before), {1.0, after}, {top, std::abs(top) > 0.05 ? merit(top) : here}}) {
        if (value > best) std::tie(chosen, best) = std::pair(x, value);
    }
    return chosen;
}

}  // namespace

float Fit::total_variance() const {
    float total = 0;
    for (std::size_t c = 0; c < spectrum.size(); ++c) total += square(spectrum[c]) * variance[c];
    return total;
}

std::pair<double, double> Fit::delay_moments(const Band& channels) const {
    double total = 1e-30;
    double sum = 0;
    double squares = 0;
    for (std::size_t g = 0; g < spectrum.size(); ++g) {
        const Span& channel = channels.coarse[g];
        const double weight = square(spectrum[g]) * (variance[g] + 1e-12);
        total += weight;
        sum += weight * channel.delay;
        squares += weight * (square(channel.delay) + square(channel.extent) / 12);
    }
    return {sum / total, std::sqrt(std::max(squares / total - square(sum / total), 0.0))};
}

Fitter::Fitter(const Picture& picture, const Band& band, const Freedom& freedom)
    : picture_(picture),
      band_(band),
      freedom_(freedom),
      stride_(kernels::round_up(picture.rows, response_rows) | response_rows),  // an odd number of cache lines
      values_(static_cast<std::size_t>(picture.bins) * stride_),
      weights_(values_.size()),
      rounding_(picture.rows) {
    // A few rows at a time, whose cells share lines of the cache.
    for (int first = 0; first < picture.rows; first += 8) {
        for (std::size_t i = 0; i < static_cast<std::size_t>(picture.bins); ++i) {
            for (int g = first; g < std::min(first + 8, picture.rows); ++g) {
                values_[i * stride_ + g] = picture.values[picture.offset(g) + i];
                weights_[i * stride_ + g] = picture.weights[picture.offset(g) + i];
            }
        }
    }
    const kernels::Cut cut{.slope = picture.frame.dm / picture.frame.bin_s};
    const double middle_mhz = band.freq_mhz.front() + band.freq_mhz.back();
    for (int g = 0; g < picture.rows; ++g) {
        const Span& channel = band.coarse[g];
        for (int row = channel.first; row < channel.end; ++row) {
            rounding_[g] += static_cast<float>(cut.slope * band.delay[row] - cut.start(band.delay[row]));
        }
        rounding_[g] /= static_cast<float>(channel.size());
        const double ratio = middle_mhz / (band.freq_mhz[channel.first] + band.freq_mhz[channel.end - 1]);
        scatter_scales_.push_back(static_cast<float>(square(square(ratio))));
    }
}

double Fitter::smear(const Shape& shape, int row) const {
    return shape.smeared ? std::abs(shape.dm - freedom_.coherent_dm) * band_.coarse[row].smear : 0;
}

double Fitter::spread(const Shape& shape, int row) const {
    return std::sqrt(square(shape.sigma_s) + (square(smear(shape, row)) + 2 * square(picture_.frame.bin_s)) / 12 +
                     square(tail(shape, row)) / 2);
}

float Fitter::arrival(const Shape& shape, int row) const {
    const Frame& frame = picture_.frame;
    return frame.bin_of(shape.time + (shape.dm - frame.dm) * picture_.delay[row]) + rounding_[row];
}

Fit Fitter::start_from(const Guess& guess, bool smeared) const {
    Fit fit;
    fit.shape = {.time = guess.time, .dm = guess.dm, .smeared = smeared};
    fit.band = {guess.first_channel, guess.end_channel};
    fit.full_band = fit.band.size() == picture_.rows;
    const double total = guess.width / boxcar_sigmas;
    const double least = spread(fit.shape, fit.middle());
    fit.shape.sigma_s = std::sqrt(std::max(square(total) - square(least), 0.1 * square(total)));
    for (int g = 0; g < picture_.rows; ++g) fit.spectrum.push_back(fit.band.holds(g) ? 1 : 0);
    fit.signal.resize(stride_);
    fit.variance.resize(stride_);
    return fit;
}

void Fitter::respond(Fit& fit, bool all_rows, std::span<const float> late_s) const {
    const Frame& frame = picture_.frame;
    const auto per_s = static_cast<float>(1 / frame.bin_s);
    const float middle = frame.bin_of(fit.shape.time);
    const auto slope = static_cast<float>((fit.shape.dm - frame.dm) / frame.bin_s);
    // Rounding scatters the channels within a row; rounding_ has their mean.
    const float jitter = frame.dm != 0 ? (1 - 1 / static_cast<float>(band_.per_coarse)) / 12 : 0;
    const float sigma = std::sqrt(square(static_cast<float>(fit.shape.sigma_s / frame.bin_s)) + jitter + 0.003F);
    std::array<float, response_rows> centres{};
    std::array<float, response_rows> sigmas{};
    std::array<float, response_rows> boxes{};
    std::array<float, response_rows> decays{};
    sigmas.fill(sigma);
    boxes.fill(1);
    for (int first = 0; first < picture_.rows; first += response_rows) {
        const int count = std::min(response_rows, picture_.rows - first);
        const auto spectrum = std::span(fit.spectrum).subspan(first, count);
        if (!all_rows && std::ranges::max(spectrum) == 0) continue;
        auto earliest = static_cast<float>(picture_.bins);
        float latest = 0;
        for (int i = 0; i < count; ++i) {
            const int g = first + i;
            centres[i] = middle + slope * picture_.delay[g] + rounding_[g] + (late_s.empty() ? 0 : late_s[g] * per_s);
            boxes[i] = std::sqrt(square(static_cast<float>(smear(fit.shape, g)) * per_s) + 1);
            const float length = static_cast<float>(tail(fit.shape, g)) * per_s;
            decays[i] = length / (1 + length);  // the geometric tail with the same mean
            earliest = std::min(earliest, centres[i] - boxes[i] / 2 - 3 * sigma);
            latest = std::max(latest, centres[i] + boxes[i] / 2 + 3 * (sigma + length));
        }
        kernels::cpu::respond({&values_[first], &weights_[first], stride_, static_cast<int>(std::max(earliest, 0.0F)),
                               static_cast<int>(std::min(latest + 0.5F, static_cast<float>(picture_.bins))),
                               centres.data(), sigmas.data(), boxes.data(), decays.data(), &fit.signal[first],
                               &fit.variance[first]});
    }
    fit.snr = weighted_snr(fit, fit.spectrum);
}

/// Steps along time, DM, width and any tail in turn, each `reach` times the pulse's spread at first. DM turns about the
/// middle of the pulse's band, and the tail grows about its centroid, which keeps the four nearly independent.
void Fitter::climb(Fit& fit, int rounds, double reach) const {
    respond(fit, false);
    const auto [pivot, lever] = fit.delay_moments(band_);
    const int middle = fit.middle();
    const double longest = std::min(freedom_.width_max, picture_.bins * picture_.frame.bin_s / 5);
    const auto step = [&](auto moved) {
        const Shape from = fit.shape;
        float best = fit.snr;
        const double x = line_step(best, [&](double at) {
            fit.shape = moved(from, at);
            respond(fit, false);
            return fit.snr;
        });
        fit.shape = moved(from, x);
        fit.snr = best;
    };
    for (int round = 0; round < rounds; ++round, reach *= 0.6) {
        const double size = spread(fit.shape, middle);
        step([&](Shape shape, double x) { return shape.time += x * reach * size, shape; });
        if (lever > 0 && freedom_.dm_max > freedom_.dm_min) {
            step([&](Shape shape, double x) {
                const double dm = std::clamp(shape.dm + x * reach * size / lever, freedom_.dm_min, freedom_.dm_max);
                shape.time -= (dm - std::exchange(shape.dm, dm)) * pivot;
                return shape;
            });
        }
        step([&](Shape shape, double x) {
            const double scale = shape.scatter_s > 0 ? std::max(shape.sigma_s, size / 4) : size;
            const double variance = square(shape.sigma_s) + square(scale) * std::expm1(x * reach * 1.5);
            shape.sigma_s = std::min(std::sqrt(std::max(variance, 0.0)), longest / 2);
            return shape;
        });
        if (fit.shape.scatter_s == 0) continue;
        step([&](Shape shape, double x) {
            const double scatter = std::min(shape.scatter_s * std::exp(x * reach), longest / scatter_scales_[middle]);
            shape.time -= 0.15 * (scatter - std::exchange(shape.scatter_s, scatter)) * scatter_scales_[middle];
            return shape;
        });
    }
}

/// Takes the best of a boxcar and a Gaussian in frequency, however little it gains.
void Fitter::choose_spectrum(Fit& fit) const {
    const int rows = picture_.rows;
    const int least = std::max(kernels::divide_up(rows, 2 * freedom_.bands), 2);
    fit.band = best_interval(std::span(fit.signal).first(rows), fit.variance, least, rows);
    fit.full_band = false;
    fit.snr = fit.band.snr;
    std::vector<float> bell(rows);
    const auto fill = [&](double centre, double sigma) {
        sigma = std::max(sigma, least / 2.355);
        centre = std::clamp(centre, -sigma, rows + sigma);
        for (int g = 0; g < rows; ++g) {
            const auto distance = static_cast<float>(square((g + 0.5 - centre) / sigma));
            bell[g] = distance < 10 ? std::exp(-distance / 2) : 0;
        }
        return weighted_snr(fit, bell);
    };
    double centre = (fit.band.first + fit.band.end) / 2.0;
    double sigma = std::max(fit.band.size() / boxcar_sigmas, least / 2.355);
    float best = fill(centre, sigma);
    for (const double reach : {0.4, 0.25}) {
        centre += reach * sigma * line_step(best, [&](double x) { return fill(centre + x * reach * sigma, sigma); });
        sigma *= std::exp(reach * line_step(best, [&](double x) { return fill(centre, sigma * std::exp(x * reach)); }));
    }
    if (best > fit.snr) {
        fit.snr = fill(centre, sigma);
        fit.spectrum = bell;
    } else {
        for (int g = 0; g < rows; ++g) fit.spectrum[g] = fit.band.holds(g) ? 1 : 0;
    }
}

void Fitter::try_scattering(Fit& fit) const {
    const int middle = fit.middle();
    const double size = spread(fit.shape, middle);
    Fit scattered = fit;
    scattered.shape.scatter_s = 1.3 * size / scatter_scales_[middle];
    scattered.shape.sigma_s = 0.45 * fit.shape.sigma_s;
    // A tail that grows downwards looks like more DM to a symmetric template.
    const double pivot = fit.delay_moments(band_).first;
    const double whole_delay = dispersion_constant / square(band_.freq_mhz[band_.coarse[middle].first]);
    const double less = std::clamp(fit.shape.dm - freedom_.dm_min, 0.0, 1.5 * size / whole_delay);
    scattered.shape.dm -= less;
    scattered.shape.time += less * pivot - 0.8 * size;
    respond(scattered, false);
    if (scattered.snr < 0.965F * fit.snr) return;  // a symmetric pulse loses more than this
    climb(scattered, 4, 0.4);
    if (pays(scattered, fit)) fit = std::move(scattered);
}

/// Data may have been dedispersed within their channels, or averaged afterwards, with no word of it in their header.
void Fitter::try_unsmeared(Fit& fit) const {
    const double length = smear(fit.shape, fit.middle());
    if (length < std::max(2 * picture_.frame.bin_s, boxcar_sigmas * fit.shape.sigma_s)) return;
    Fit sharp = fit;
    sharp.shape.smeared = false;
    sharp.shape.sigma_s = spread(fit.shape, fit.middle()) / 2;
    respond(sharp, false);
    if (sharp.snr < fit.snr) return;
    climb(sharp, 3, 0.5);
    if (pays(sharp, fit)) fit = std::move(sharp);
}

Fit Fitter::improve(Fit fit, bool flat, bool rough) const {
    const std::vector<float> ones(picture_.rows, 1);
    const auto flatten = [&](Fit& which) {
        which.spectrum = ones;
        which.band = {0, picture_.rows};
        which.full_band = true;
    };
    if (flat) flatten(fit);
    climb(fit, rough ? 2 : 1, rough ? 0.5 : 0.3);
    if (!flat && freedom_.bands > 1) {
        respond(fit);
        Fit whole = fit;
        choose_spectrum(fit);
        const float flat_snr = weighted_snr(fit, ones);
        const auto beats = [&](float full) { return square(fit.snr) > full * std::abs(full) + parameter_price; };
        if (beats(flat_snr) && !whole.full_band && flat_snr > 0.75F * fit.snr) {
            flatten(whole);  // at its own best DM, the full band may yet win
            climb(whole, 2, 0.4);
        } else {
            flatten(whole);
            whole.snr = flat_snr;
        }
        if (!beats(whole.snr)) fit = std::move(whole);
    }
    if (!rough) climb(fit, 1, 0.2);
    if (fit.snr >= boxcar_share * freedom_.threshold) {
        if (fit.shape.smeared) try_unsmeared(fit);
        if (fit.shape.scatter_s == 0) try_scattering(fit);
    }
    respond(fit);
    return fit;
}

Boxcar Fitter::boxcar(const Fit& fit) const {
    const Frame& frame = picture_.frame;
    const int middle = fit.middle();
    const auto width = static_cast<float>(boxcar_sigmas * spread(fit.shape, middle) / frame.bin_s);
    const double pivot = band_.coarse[middle].delay;
    const double slope = (fit.shape.dm - frame.dm) / frame.bin_s;
    const float centre = frame.bin_of(fit.shape.time + tail(fit.shape, middle) / 2) + static_cast<float>(slope * pivot);
    const int length = std::min(static_cast<int>(3 * width) + 3, picture_.bins);
    const int first = static_cast<int>(std::lround(centre)) - length / 2;
    // Calls take(value, weight, i) for the bins [from, to) of the window, as far as the picture has them.
    const auto each_bin = [&](int g, int from, int to, auto take) {
        const int start = first + static_cast<int>(std::lround(slope * (picture_.delay[g] - pivot)));
        for (int i = std::max(from, -start); i < std::min(to, picture_.bins - start); ++i) {
            take(picture_.values[picture_.offset(g) + start + i], picture_.weights[picture_.offset(g) + start + i], i);
        }
    };
    const auto in_time = [&](const Interval& band) {
        std::vector<float> values(length);
        std::vector<float> weights(length);
        for (int g = band.first; g < band.end; ++g) {
            each_bin(g, 0, length, [&](float value, float weight, int i) { values[i] += value, weights[i] += weight; });
        }
        return best_interval(values, weights, 1, length);
    };
    const Interval time = in_time(fit.band);
    Boxcar result{frame.time_of(first + (time.first + time.end) / 2.0 - slope * pivot), time.size() * frame.bin_s,
                  time.snr, time.snr};
    if (freedom_.bands == 1) return result;
    std::vector<float> values(picture_.rows);
    std::vector<float> weights(picture_.rows);
    for (int g = 0; g < picture_.rows; ++g) {
        each_bin(g, time.first, time.end,
                 [&](float value, float weight, int) { values[g] += value, weights[g] += weight; });
    }
    const Interval band = best_interval(
        values, weights, std::max(kernels::divide_up(picture_.rows, 2 * freedom_.bands), 2), picture_.rows);
    result.any_band_snr = std::max(time.snr, in_time(band).snr);
    return result;
}

}  // namespace hd
