#include "pipeline/search/measure/fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

namespace hd {
namespace {

using kernels::cpu::response_rows;
static_assert(picture_bins <= kernels::cpu::most_response_bins);

/// Whether a fit with a further parameter is the better. A bright pulse must also gain more than the model's own error.
bool pays(const Fit& with, const Fit& without) {
    return square(with.snr) > square(without.snr) * 1.002F + parameter_price;
}

float weighted_snr(const Fit& fit, std::span<const float> spectrum) {
    const auto [signal, variance] = kernels::cpu::match(spectrum, fit.signal.data(), fit.variance.data());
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

float Fit::total_variance() const { return kernels::cpu::match(spectrum, signal.data(), variance.data()).variance; }

std::pair<double, double> Fit::delay_moments(const Band& channels) const {
    double total = 1e-30;
    double sum = 0;
    double squares = 0;
    for (std::size_t g = 0; g < spectrum.size(); ++g) {
        const Span& channel = channels.coarse[g];
        const double weight = square(spectrum[g]) * (variance[g] + 1e-12);
        total += weight;
        sum += weight * channel.delay;
        squares += weight * (square(channel.delay) + square(channel.extent) * (1.0 / 12));
    }
    return {sum / total, std::sqrt(std::max(squares / total - square(sum / total), 0.0))};
}

Fitter::Fitter(const Picture& picture, const Band& band, const Freedom& freedom)
    : picture_(picture), band_(band), freedom_(freedom), rows_(kernels::divide_up(picture.rows, response_rows)) {
    const double slope = picture.frame.dm / picture.frame.bin_s;
    const double middle_mhz = band.freq_mhz.front() + band.freq_mhz.back();
    for (int first = 0; kernels::cpu::ResponseRows& rows : rows_) {
        rows.first_bin = rows.end_bin = 0;
        for (int i = 0; i < response_rows; ++i) {
            const int g = std::min(first + i, picture.rows - 1);
            const Span& channel = band.coarse[g];
            const double ratio = middle_mhz / (band.freq_mhz[channel.first] + band.freq_mhz[channel.end - 1]);
            rows.delay[i] = picture.delay[g];
            rows.smear[i] = static_cast<float>(channel.smear);
            rows.scatter[i] = static_cast<float>(square(square(ratio)));
            rows.rounding[i] =
                kernels::cpu::mean_rounding(slope, std::span(band.delay).subspan(channel.first, channel.size()));
        }
        first += response_rows;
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
    return frame.bin_of(shape.time + (shape.dm - frame.dm) * picture_.delay[row]) +
           rows_[row / response_rows].rounding[row % response_rows];
}

Fit Fitter::start_from(const Guess& guess, bool smeared) const {
    Fit fit;
    fit.shape = {.time = guess.time, .dm = guess.dm, .smeared = smeared};
    fit.band = {guess.first_channel, guess.end_channel};
    fit.full_band = fit.band.size() == picture_.rows;
    const double total = guess.width / boxcar_sigmas;
    const double least = spread(fit.shape, fit.middle());
    fit.shape.sigma_s = std::sqrt(std::max(square(total) - square(least), 0.1 * square(total)));
    for (auto* values : {&fit.spectrum, &fit.signal, &fit.variance}) values->resize(picture_.rows);
    for (int g = 0; g < picture_.rows; ++g) fit.spectrum[g] = fit.band.holds(g) ? 1 : 0;
    return fit;
}

void Fitter::respond(Fit& fit, bool all_rows, std::span<const float> late) const {
    const Frame& frame = picture_.frame;
    const Shape& shape = fit.shape;
    const auto in_bins = [per_s = 1 / frame.bin_s](double seconds) { return static_cast<float>(seconds * per_s); };
    // Rounding scatters the channels within a row, about the mean that the rows allow for.
    const float jitter = frame.dm != 0 ? (1 - 1 / static_cast<float>(band_.per_coarse)) / 12 : 0;
    const kernels::cpu::Pulse pulse{.centre = frame.bin_of(shape.time),
                                    .slope = in_bins(shape.dm - frame.dm),
                                    .sigma = std::sqrt(square(in_bins(shape.sigma_s)) + jitter + 0.003F),
                                    .smear = shape.smeared ? in_bins(shape.dm - freedom_.coherent_dm) : 0,
                                    .tail = in_bins(shape.scatter_s),
                                    .late = late};
    kernels::cpu::respond(picture_.cells(0, picture_.rows), rows_, pulse, all_rows ? nullptr : fit.spectrum.data(),
                          fit.signal.data(), fit.variance.data());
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
            const double scatter = std::min(shape.scatter_s * std::exp(x * reach), longest / scatter_scale(middle));
            shape.time -= 0.15 * (scatter - std::exchange(shape.scatter_s, scatter)) * scatter_scale(middle);
            return shape;
        });
    }
}

/// Takes the best of a boxcar and a Gaussian in frequency, however little it gains.
void Fitter::choose_spectrum(Fit& fit) const {
    const int rows = picture_.rows;
    const int least = std::max(kernels::divide_up(rows, 2 * freedom_.bands), 2);
    fit.band = best_interval(fit.signal, fit.variance, least, rows);
    fit.full_band = false;
    fit.snr = fit.band.snr;
    std::vector<float> bell(rows);
    const auto fill = [&](double centre, double sigma) {
        sigma = std::max(sigma, least / 2.355);
        centre = std::clamp(centre, -sigma, rows + sigma);
        kernels::cpu::fill_bell(static_cast<float>(centre), static_cast<float>(sigma), bell);
        for (float& value : bell) value = value > std::exp(-5.0F) ? value : 0;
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
    scattered.shape.scatter_s = 1.3 * size / scatter_scale(middle);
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
    std::array<int, kernels::most_coarse_channels> starts{};
    for (int g = 0; g < picture_.rows; ++g) starts[g] = first + nearest(slope * (picture_.delay[g] - pivot));
    // Calls take(value, weight, i) for the bins [from, to) of the window, as far as the picture has them.
    const auto each_bin = [&](int g, int from, int to, auto take) {
        const int start = starts[g];
        const float* values = &picture_.values[picture_.offset(g)];
        const float* weights = &picture_.weights[picture_.offset(g)];
        for (int i = std::max(from, -start), end = std::min(to, picture_.bins - start); i < end; ++i)
            take(values[start + i], weights[start + i], i);
    };
    const auto in_time = [&](const Interval& band) {
        std::array<float, picture_bins> values{}, weights{};
        for (int g = band.first; g < band.end; ++g) {
            each_bin(g, 0, length, [&](float value, float weight, int i) { values[i] += value, weights[i] += weight; });
        }
        return best_interval(std::span(values).first(length), weights, 1, length);
    };
    const Interval time = in_time(fit.band);
    Boxcar result{frame.time_of(first + (time.first + time.end) / 2.0 - slope * pivot), time.size() * frame.bin_s,
                  time.snr, time.snr};
    if (freedom_.bands == 1) return result;
    std::vector<float> values(picture_.rows);
    std::vector<float> weights(picture_.rows);
    for (int g = 0; g < picture_.rows; ++g) {
        Picture::Sum sum;
        each_bin(g, time.first, time.end,
                 [&](float value, float weight, int) { sum = {sum.value + value, sum.weight + weight}; });
        std::tie(values[g], weights[g]) = std::pair(sum.value, sum.weight);
    }
    const Interval band = best_interval(
        values, weights, std::max(kernels::divide_up(picture_.rows, 2 * freedom_.bands), 2), picture_.rows);
    if (band.first != fit.band.first || band.end != fit.band.end)
        result.any_band_snr = std::max(time.snr, in_time(band).snr);
    return result;
}

}  // namespace hd
