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

/// The best boxcar for a Gaussian is this many sigma wide.
constexpr double boxcar_sigmas = 2.8;
/// A tail must add this much to the squared S/N.
constexpr float scatter_gain = 6;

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

double scatter_scale(const Band& band, int group) {
    const Span& span = band.groups[group];
    return square(square((band.freq_mhz.front() + band.freq_mhz.back()) /
                         (band.freq_mhz[span.first] + band.freq_mhz[span.end - 1])));
}

std::pair<double, double> Fit::delay_moments(const Band& channels) const {
    double total = 1e-30;
    double sum = 0;
    double squares = 0;
    for (std::size_t g = 0; g < spectrum.size(); ++g) {
        const Span& group = channels.groups[g];
        const double weight = square(spectrum[g]) * (variance[g] + 1e-12);
        total += weight;
        sum += weight * group.delay;
        squares += weight * (square(group.delay) + square(group.extent) / 12);
    }
    return {sum / total, std::sqrt(std::max(squares / total - square(sum / total), 0.0))};
}

Fitter::Fitter(const Patch& patch, const Band& band, const Freedom& freedom)
    : patch_(patch),
      band_(band),
      freedom_(freedom),
      stride_(kernels::round_up(patch.rows, response_rows)),
      values_(static_cast<std::size_t>(patch.bins) * stride_),
      weights_(values_.size()),
      rounding_(patch.rows) {
    for (int g = 0; g < patch.rows; ++g) {
        for (std::size_t i = 0; i < static_cast<std::size_t>(patch.bins); ++i) {
            values_[i * stride_ + g] = patch.values[patch.offset(g) + i];
            weights_[i * stride_ + g] = patch.weights[patch.offset(g) + i];
        }
    }
    const kernels::Cut cut{.rows = {}, .slope = patch.frame.dm / patch.frame.bin_s};
    for (int row = 0; row < band.rows(); ++row) {
        const int g = row / band.per_group;
        rounding_[g] +=
            static_cast<float>((cut.slope * band.delay[row] - cut.start(band.delay[row])) / band.groups[g].size());
    }
}

double Fitter::spread(const Shape& shape, int group) const {
    const double smear = shape.dm * band_.groups[group].smear;
    return std::sqrt(square(shape.sigma_s) + (square(smear) + 2 * square(patch_.frame.bin_s)) / 12 +
                     square(shape.scatter_s * scatter_scale(band_, group)) / 2);
}

Fit Fitter::start_from(const Guess& guess) const {
    Fit fit;
    fit.shape = {guess.time, guess.dm};
    fit.band = {guess.first_group, guess.end_group};
    fit.full_band = fit.band.size() == patch_.rows;
    const double total = guess.width / boxcar_sigmas;
    const double least = spread(fit.shape, (guess.first_group + guess.end_group) / 2);
    fit.shape.sigma_s = std::sqrt(std::max(square(total) - square(least), 0.1 * square(total)));
    for (int g = 0; g < patch_.rows; ++g) fit.spectrum.push_back(fit.band.holds(g) ? 1 : 0);
    fit.signal.resize(stride_);
    fit.variance.resize(stride_);
    return fit;
}

void Fitter::respond(Fit& fit, bool all_groups) {
    const Frame& frame = patch_.frame;
    const float middle = frame.bin_of(fit.shape.time);
    const auto slope = static_cast<float>((fit.shape.dm - frame.dm) / frame.bin_s);
    const auto smear = static_cast<float>(fit.shape.dm / frame.bin_s);
    // Rounding scatters the channels within a group; rounding_ has their mean.
    const float jitter = frame.dm > 0 ? (1 - 1 / static_cast<float>(band_.per_group)) / 12 : 0;
    const float sigma = std::sqrt(square(static_cast<float>(fit.shape.sigma_s / frame.bin_s)) + jitter + 0.003F);
    std::array<float, response_rows> centres{};
    std::array<float, response_rows> sigmas{};
    std::array<float, response_rows> boxes{};
    std::array<float, response_rows> decays{};
    sigmas.fill(sigma);
    boxes.fill(1);
    for (int first = 0; first < patch_.rows; first += response_rows) {
        const int count = std::min(response_rows, patch_.rows - first);
        const auto spectrum = std::span(fit.spectrum).subspan(first, count);
        if (!all_groups && std::ranges::max(spectrum) == 0) continue;
        auto earliest = static_cast<float>(patch_.bins);
        float latest = 0;
        for (int i = 0; i < count; ++i) {
            const int g = first + i;
            centres[i] = middle + slope * patch_.delay[g] + rounding_[g];
            boxes[i] = std::sqrt(square(smear * static_cast<float>(band_.groups[g].smear)) + 1);
            float tail = 0;
            if (fit.shape.scatter_s > 0) {
                tail = static_cast<float>(fit.shape.scatter_s * scatter_scale(band_, g) / frame.bin_s);
                decays[i] = tail / (1 + tail);  // the geometric tail with the same mean
            }
            earliest = std::min(earliest, centres[i] - boxes[i] / 2 - 2.7F * sigma);
            latest = std::max(latest, centres[i] + boxes[i] / 2 + 2.7F * sigma + 3 * tail);
        }
        kernels::cpu::respond({&values_[first], &weights_[first], stride_, static_cast<int>(std::max(earliest, 0.0F)),
                               static_cast<int>(std::min(latest + 1, static_cast<float>(patch_.bins))), centres.data(),
                               sigmas.data(), boxes.data(), decays.data(), &fit.signal[first], &fit.variance[first]});
    }
    fit.snr = weighted_snr(fit, fit.spectrum);
}

/// Steps along time, DM, width and any tail in turn, each `reach` times the pulse's spread at first. DM turns about the
/// middle of the pulse's band, and the tail grows about its centroid, which keeps the four nearly independent.
void Fitter::climb(Fit& fit, int rounds, double reach) {
    respond(fit, false);
    const auto [pivot, lever] = fit.delay_moments(band_);
    const int middle = (fit.band.first + fit.band.end) / 2;
    const double longest = std::min(freedom_.width_max, patch_.bins * patch_.frame.bin_s / 5);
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
            const double scatter =
                std::min(shape.scatter_s * std::exp(x * reach), longest / scatter_scale(band_, middle));
            shape.time -= 0.15 * (scatter - std::exchange(shape.scatter_s, scatter)) * scatter_scale(band_, middle);
            return shape;
        });
    }
}

/// Takes the best of a boxcar and a Gaussian in frequency, however little it gains.
void Fitter::choose_spectrum(Fit& fit) const {
    const int groups = patch_.rows;
    const int least = std::max(kernels::divide_up(groups, 2 * freedom_.bands), 2);
    fit.band = best_run(std::span(fit.signal).first(groups), fit.variance, least, groups);
    fit.full_band = false;
    fit.snr = fit.band.snr;
    std::vector<float> bell(groups);
    const auto fill = [&](double centre, double sigma) {
        sigma = std::max(sigma, least / 2.355);
        centre = std::clamp(centre, -sigma, groups + sigma);
        for (int g = 0; g < groups; ++g) {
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
        for (int g = 0; g < groups; ++g) fit.spectrum[g] = fit.band.holds(g) ? 1 : 0;
    }
}

void Fitter::try_scattering(Fit& fit) {
    const int middle = (fit.band.first + fit.band.end) / 2;
    const double size = spread(fit.shape, middle);
    Fit scattered = fit;
    scattered.shape.scatter_s = 1.3 * size / scatter_scale(band_, middle);
    scattered.shape.sigma_s = 0.45 * fit.shape.sigma_s;
    // A tail that grows downwards looks like more DM to a symmetric template.
    const double pivot = fit.delay_moments(band_).first;
    const double whole_delay = dispersion_constant / square(band_.freq_mhz[band_.groups[middle].first]);
    const double less = std::clamp(fit.shape.dm - freedom_.dm_min, 0.0, 1.5 * size / whole_delay);
    scattered.shape.dm -= less;
    scattered.shape.time += less * pivot - 0.8 * size;
    respond(scattered, false);
    if (scattered.snr < 0.965F * fit.snr) return;  // a symmetric pulse loses more than this
    climb(scattered, 4, 0.4);
    if (square(scattered.snr) > square(fit.snr) * 1.002F + scatter_gain) fit = std::move(scattered);
}

Fit Fitter::improve(Fit fit, bool flat, bool rough) {
    const std::vector<float> ones(patch_.rows, 1);
    const auto flatten = [&](Fit& which) {
        which.spectrum = ones;
        which.band = {0, patch_.rows};
        which.full_band = true;
    };
    if (flat) flatten(fit);
    climb(fit, rough ? 2 : 1, rough ? 0.5 : 0.3);
    if (!flat && freedom_.bands > 1) {
        respond(fit);
        Fit whole = fit;
        choose_spectrum(fit);
        const float flat_snr = weighted_snr(fit, ones);
        const auto pays = [&](float full) { return square(fit.snr) > full * std::abs(full) + sub_band_gain; };
        if (pays(flat_snr) && !whole.full_band && flat_snr > 0.75F * fit.snr) {
            flatten(whole);  // at its own best DM, the full band may yet win
            climb(whole, 2, 0.4);
        } else {
            flatten(whole);
            whole.snr = flat_snr;
        }
        if (!pays(whole.snr)) fit = std::move(whole);
    }
    if (!rough) climb(fit, 1, 0.2);
    if (fit.shape.scatter_s == 0 && fit.snr >= freedom_.scatter_from) try_scattering(fit);
    respond(fit);
    fit.flat_snr = weighted_snr(fit, ones);
    return fit;
}

Boxcar Fitter::boxcar(const Fit& fit) const {
    const Frame& frame = patch_.frame;
    const int middle = (fit.band.first + fit.band.end) / 2;
    const auto width = static_cast<float>(boxcar_sigmas * spread(fit.shape, middle) / frame.bin_s);
    const double tail = fit.shape.scatter_s * scatter_scale(band_, middle);
    const double pivot = band_.groups[middle].delay;
    const double slope = (fit.shape.dm - frame.dm) / frame.bin_s;
    const float centre = frame.bin_of(fit.shape.time + tail / 2) + static_cast<float>(slope * pivot);
    const int length = std::min(static_cast<int>(3 * width) + 3, patch_.bins);
    const int first = static_cast<int>(std::lround(centre)) - length / 2;
    // Calls take(value, weight, i) for the bins [from, to) of the window, as far as the picture has them.
    const auto each_bin = [&](int g, int from, int to, auto take) {
        const int start = first + static_cast<int>(std::lround(slope * (patch_.delay[g] - pivot)));
        for (int i = std::max(from, -start); i < std::min(to, patch_.bins - start); ++i) {
            take(patch_.values[patch_.offset(g) + start + i], patch_.weights[patch_.offset(g) + start + i], i);
        }
    };
    const auto in_time = [&](const Run& band) {
        std::vector<float> values(length);
        std::vector<float> weights(length);
        for (int g = band.first; g < band.end; ++g) {
            each_bin(g, 0, length, [&](float value, float weight, int i) { values[i] += value, weights[i] += weight; });
        }
        return best_run(values, weights, 1, length);
    };
    const Run time = in_time(fit.band);
    Boxcar result{frame.time_of(first + (time.first + time.end) / 2.0 - slope * pivot), time.size() * frame.bin_s,
                  time.snr, time.snr};
    if (freedom_.bands == 1) return result;
    std::vector<float> values(patch_.rows);
    std::vector<float> weights(patch_.rows);
    for (int g = 0; g < patch_.rows; ++g) {
        each_bin(g, time.first, time.end,
                 [&](float value, float weight, int) { values[g] += value, weights[g] += weight; });
    }
    const Run band =
        best_run(values, weights, std::max(kernels::divide_up(patch_.rows, 2 * freedom_.bands), 2), patch_.rows);
    result.any_band_snr = std::max(time.snr, in_time(band).snr);
    return result;
}

}  // namespace hd
