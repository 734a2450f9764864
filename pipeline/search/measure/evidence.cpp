#include "pipeline/search/measure/evidence.hpp"

#include <algorithm>
#include <array>
#include <numbers>

namespace hd {
namespace {

/// The share of the squared S/N that goes with the strongest thirty-second of the channels.
float peak_share(std::vector<Footprint> footprint) {
    const auto strongest = std::span(footprint).first(std::max<std::size_t>(footprint.size() / 32, 1));
    const auto signal = [](const Footprint& channel) { return channel.weight * channel.snr; };
    std::ranges::partial_sort(footprint, footprint.begin() + std::ssize(strongest), std::greater(), signal);
    float total = 0;
    for (const Footprint& channel : footprint) total += signal(channel);
    float rest = total;
    float variance = 1;
    for (const Footprint& channel : strongest) {
        rest -= signal(channel);
        variance -= square(channel.weight);
    }
    const float without = variance > 1e-3F ? std::max(std::min(rest / std::sqrt(variance), total), 0.0F) : 0;
    return total > 0 ? 1 - square(without / total) : 0;
}

/// A pulse is there at every moment of its sweep, while interference that a template happens to join is at a few.
float gap_share(const Fitted& f) {
    constexpr int moments = 32;
    if (f.freedom.bands == 1) return 0;  // a burst in a part of the band would seem broken
    const Picture& picture = f.picture;
    const auto slope = static_cast<float>(picture.frame.dm / picture.frame.bin_s);
    const auto moment_of = [&](int row, float bin) { return bin + slope * picture.delay[row]; };
    const Bell top = f.bells[f.fit.band.first];
    const Bell bottom = f.bells[f.fit.band.end - 1];
    const auto [early, late] =
        std::minmax({moment_of(f.fit.band.first, top.centre), moment_of(f.fit.band.end - 1, bottom.centre)});
    const float first = early - top.sigma;
    const float length = std::max((late + bottom.sigma - first) / moments, 1.0F);
    std::vector<Picture::Sum> sums(moments);
    std::array<float, picture_bins> heights{};
    for (int row = f.fit.band.first; row < f.fit.band.end; ++row) {
        const Bell bell = f.bells[row];
        const Bins span = bell.within(2, picture.bins);
        bell.draw(span, 1, heights.data());
        for (int i = span.first; i < span.end; ++i) {
            const float shape = f.fit.spectrum[row] * heights[i];
            const float place = (moment_of(row, static_cast<float>(i) + 0.5F) - first) / length;
            Picture::Sum& sum = sums[static_cast<int>(std::clamp(place, 0.0F, moments - 1.0F))];
            sum.value += shape * picture.values[picture.offset(row) + i];
            sum.weight += square(shape) * picture.weights[picture.offset(row) + i];
        }
    }
    Picture::Sum all;
    for (const Picture::Sum& sum : sums) all = {all.value + sum.value, all.weight + sum.weight};
    std::erase_if(sums, [](const Picture::Sum& sum) { return sum.weight <= 0; });
    std::ranges::sort(sums, {}, [](const Picture::Sum& sum) { return sum.value / sum.weight; });
    float below = 0;
    for (const Picture::Sum& sum : sums) {
        below += sum.weight;
        if (below < all.weight / 2 || all.value <= 0) continue;
        return std::clamp(1 - sum.value / sum.weight * all.weight / all.value, 0.0F, 1.0F);
    }
    return 0;
}

/// How many times the noise is left, in boxes beside the pulse and under it. A difference in likelihood is worth that
/// much less.
float misfit(const Fitted& f) {
    const Picture left = residual(f, f.picture, false);
    const Bell bell = f.bells[f.fit.middle()];
    const Bins span = bell.within(loud_sigmas, left.bins);
    const int box = std::max(static_cast<int>(bell.sigma), 1);
    const int parts = std::min(f.fit.band.size(), 4);
    float squares = 0;
    int count = 0;
    for (int part = 0; part < parts; ++part) {
        const int first = f.fit.band.first + part * f.fit.band.size() / parts;
        const int end = f.fit.band.first + (part + 1) * f.fit.band.size() / parts;
        for (int i = span.first; i + box <= span.end; i += box, ++count)
            squares += square(left.sum(first, end, {i, i + box}).snr());
    }
    const auto boxes = static_cast<float>(std::max(count, 1));
    return 1 + (std::sqrt(std::max(squares / boxes, 1.0F)) - 1) * trust_in((squares - boxes) / std::sqrt(2 * boxes));
}

/// The S/N of the best template without dispersion, where the sweep passes the middle of its band.
float undispersed_snr(const Fitted& f) {
    Fit fit = f.fit;
    fit.shape.time += fit.shape.dm * fit.delay_moments(f.band).first;
    fit.shape.sigma_s =
        f.fitter.spread({.dm = fit.shape.dm, .sigma_s = fit.shape.sigma_s, .smeared = fit.shape.smeared}, fit.middle());
    fit.shape.dm = 0;
    fit.shape.smeared = false;
    f.fitter.respond(fit);
    if (fit.snr < f.fit.snr / real_sigmas) return std::max(fit.snr, 0.0F);  // too far off to be worth fitting
    Freedom fixed = f.freedom;
    fixed.dm_min = fixed.dm_max = 0;
    const Fitter fitter(f.picture, f.band, fixed);
    fit = fitter.improve(fit, false, true);
    return std::max(fit.snr, fitter.boxcar(fit).any_band_snr);
}

/// A chirp that is straight in frequency follows a dispersed sweep through a part of the band, and then leaves it.
/// Both are followed as far as they go, and no row counts for much more than those of the fit do.
float line_ratio(const Fitted& f) {
    const Fit& fit = f.fit;
    const int rows = f.picture.rows;
    if (fit.band.size() < 4 || f.freedom.bands == 1) return 0;
    const auto mhz = [&](int row) {
        return (f.band.freq_mhz[f.band.coarse[row].first] + f.band.freq_mhz[f.band.coarse[row].end - 1]) / 2;
    };
    const int top = fit.band.first + fit.band.size() / 5;  // a chord through these two is about the nearest line
    const int bottom = fit.band.end - 1 - fit.band.size() / 5;
    const auto along = [&](int row) { return (mhz(row) - mhz(top)) / (mhz(bottom) - mhz(top)); };
    const auto bend = [&](int row) {
        return fit.shape.dm * (std::lerp(f.band.coarse[top].delay, f.band.coarse[bottom].delay, along(row)) -
                               f.band.coarse[row].delay);
    };
    const double sigma = f.fitter.spread(fit.shape, fit.middle());
    if (std::abs(bend(fit.middle())) > boxcar_sigmas * sigma) return 0;

    const Fitter fitter(f.pictures.plain, f.band, f.freedom);
    const float most = loud_sigmas + 2 * fit.snr / std::sqrt(static_cast<float>(fit.band.size()));
    std::vector<float> bends(rows), tilts(rows), late(rows), snrs(rows);
    for (int row = 0; row < rows; ++row) {
        bends[row] = static_cast<float>(bend(row) / f.picture.frame.bin_s);
        tilts[row] = static_cast<float>(sigma * (along(row) - 0.5) / f.picture.frame.bin_s);
    }
    Fit trial = fit;
    const auto best_along = [&](float bent) {
        float best = 0;
        for (const float tilt : {-0.5F, -0.25F, 0.0F, 0.25F, 0.5F}) {
            for (int row = 0; row < rows; ++row) late[row] = bent * bends[row] + tilt * tilts[row];
            fitter.respond(trial, true, late);
            for (int row = 0; row < rows; ++row) snrs[row] = std::clamp(trial.snr_of(row), -most, most);
            best = std::max(best, best_interval(snrs, {}, fit.band.size(), rows).snr);
        }
        return best;
    };
    return best_along(1) / std::max(best_along(0), 1.0F);
}

/// It has 32 bands, or up to as many as the picture if the pulse stands out in each that it fills.
Cutout cut_out(const Picture& picture, const Fit& fit) {
    int per = kernels::divide_up(picture.rows, 32);
    const float rows_needed = static_cast<float>(fit.band.size()) / square(fit.snr / real_sigmas);
    for (int finer = per / 2; static_cast<float>(finer) > rows_needed; finer /= 2) per = finer;
    Cutout cutout{
        {kernels::divide_up(picture.rows, per), picture.bins, picture.frame.time_of(0), picture.frame.bin_s, {}}};
    cutout.values.resize(picture.offset(cutout.bands));
    std::array<float, picture_bins> weights{};
    for (int band = 0; band < cutout.bands; ++band) {
        float* values = &cutout.values[picture.offset(band)];
        add_rows(picture.cells(band * per, std::min((band + 1) * per, picture.rows)), values, weights.data());
        for (int i = 0; i < picture.bins; ++i) values[i] /= std::sqrt(std::max(weights[i], 1.0F));
    }
    return cutout;
}

float masked_share(const Fitted& f) {
    const Fit& fit = f.fit;
    const int bin = std::clamp(static_cast<int>(f.picture.frame.bin_of(fit.shape.time)), 0, f.picture.bins - 1);
    const float present = f.picture.weight(fit.band.first, fit.band.end, {bin, bin + 1});
    const int rows = f.band.coarse[fit.band.end - 1].end - f.band.coarse[fit.band.first].first;
    return std::clamp(1 - present / static_cast<float>(rows), 0.0F, 1.0F);
}

/// Where its sweep has not been seen, a pulse is taken to go on as it was in the last channel that was seen. The error
/// of its DM spreads that fluence in time.
std::vector<Footprint> footprint_of(const Fitted& f, float noise, double dm_error) {
    const Fit& fit = f.fit;
    const float norm = fit.total_variance();
    const double pivot = fit.delay_moments(f.band).first;
    const double late_s = f.fitter.tail(fit.shape, fit.middle()) / 2;
    std::vector<Footprint> footprint;
    footprint.reserve(f.picture.rows);
    float seen = 0;
    for (int c = 0; c < f.picture.rows; ++c) {
        footprint.push_back({fit.snr_of(c) / noise, fit.spectrum[c] * std::sqrt(fit.variance[c] / norm),
                             static_cast<float>(0.8 * f.fitter.tail(fit.shape, c) - late_s),
                             static_cast<float>(f.bells[c].sigma * f.picture.frame.bin_s)});
        seen += fit.band.holds(c) && fit.variance[c] > 0 ? 1 : 0;
    }
    for (int c = 0; c < f.picture.rows; ++c) {
        if (fit.variance[c] > 0) continue;
        int last = c;
        while (!fit.band.holds(last) && fit.variance[last] <= 0) last += last < fit.band.first ? 1 : -1;
        Footprint& channel = footprint[c];
        const float spread_s =
            std::hypot(channel.sigma_s, static_cast<float>(dm_error * (f.band.coarse[c].delay - pivot)));
        channel.snr =
            fit.spectrum[last] * fit.snr / noise * std::sqrt(channel.sigma_s / spread_s / std::max(seen, 1.0F));
        channel.sigma_s = spread_s;
    }
    return footprint;
}

}  // namespace

std::vector<Bell> Fitted::find_bells() const {
    const double per_s = 1 / picture.frame.bin_s;
    std::vector<Bell> found(picture.rows);
    for (int row = 0; row < picture.rows; ++row) {
        found[row] = {fitter.arrival(fit.shape, row) + static_cast<float>(0.8 * fitter.tail(fit.shape, row) * per_s),
                      static_cast<float>(fitter.spread(fit.shape, row) * per_s)};
    }
    return found;
}

Picture residual(const Fitted& f, Picture left, bool doubt) {
    std::array<float, picture_bins> shape{};
    for (int row = 0; row < left.rows; ++row) {
        const Bell bell = f.bells[row];
        const Bins span = bell.within(loud_sigmas * std::sqrt(wing_variance), left.bins);
        float* values = left.values.data() + left.offset(row);
        float* weights = left.weights.data() + left.offset(row);
        bell.draw(span, 1, shape.data());
        const auto [signal, variance] = kernels::cpu::match(std::span(shape).subspan(span.first, span.size()),
                                                            values + span.first, weights + span.first);
        if (variance <= 0) continue;
        const float height = signal / variance;
        for (int i = span.first; i < span.end; ++i) values[i] -= height * shape[i] * weights[i];
        if (!doubt) continue;
        bell.draw(span, wing_variance, shape.data());
        const float error = square(model_doubt) * signal * height;
        for (int i = span.first; i < span.end; ++i) {
            const float factor = 1 / (1 + error * square(shape[i]));
            values[i] *= factor;
            weights[i] *= factor;
        }
    }
    return left;
}

Event describe(const Fitted& f, float noise) {
    const Fit& fit = f.fit;
    Event event;
    Candidate& out = event.candidate;
    const double tail = f.fitter.tail(fit.shape, fit.middle());
    out.time_s = fit.shape.time + tail / 2;
    out.snr = std::max(fit.snr, f.boxcar.snr) / noise;
    out.snr_boxcar = f.boxcar.snr / noise;
    out.dm = fit.shape.dm;
    out.width_s = static_cast<float>(f.boxcar.width);
    std::tie(out.freq_low_mhz, out.freq_high_mhz) = f.band.edges_mhz(fit.band.first, fit.band.end);

    // For a Gaussian, the error in arrival time is sqrt(2) sigma over the S/N.
    const double lever = fit.delay_moments(f.band).second;
    const double noise_s = std::numbers::sqrt2 * f.fitter.spread(fit.shape, fit.middle()) / out.snr;
    const double drift_s =
        fit.full_band ? 0 : drift_widths * boxcar_sigmas * std::hypot(fit.shape.sigma_s, tail) / std::sqrt(12);
    out.dm_error = lever > 0 ? static_cast<float>(std::hypot(noise_s, drift_s) / lever) : 0;
    event.footprint = footprint_of(f, noise, out.dm_error);

    const float dispersed = std::max({fit.snr, f.boxcar.snr, f.boxcar.any_band_snr});
    const float undispersed = undispersed_snr(f);
    const float gain = std::sqrt(std::max(square(dispersed) - square(undispersed), 0.0F));
    event.dispersion_snr = gain / (undispersed > dispersed / real_sigmas ? std::max(noise, misfit(f)) : noise);
    out.features = {.zero_dm_ratio = undispersed / dispersed,
                    .peak_share = peak_share(event.footprint),
                    .masked_share = masked_share(f),
                    .noise = noise,
                    .scatter_s = static_cast<float>(tail),
                    .gap_share = gap_share(f),
                    .line_ratio = line_ratio(f)};
    out.cutout = cut_out(f.picture, fit);
    out.cutout.first_s -= (fit.shape.dm - f.picture.frame.dm) * fit.delay_moments(f.band).first;  // as at the fit's DM
    return event;
}

std::vector<Guess> find_neighbours(const Fitted& f) {
    // What is loud in a few channels is no neighbour.
    Picture left = f.pictures.clean;
    restore(left, residual(f, f.pictures.plain, true), {0, f.picture.bins},
            static_cast<float>(f.boxcar.width / f.picture.frame.bin_s));
    std::vector<Guess> found;
    for (int tried = 0; tried < most_moves / 2; ++tried) {
        const Guess guess = look_anywhere(left, f.freedom, f.boxcar.width);
        if (guess.snr < boxcar_share * f.freedom.threshold) break;
        // One that is about as bright, and well apart, has hits and a group of its own.
        const double gap = std::abs(guess.time - f.boxcar.time) / std::max(guess.width, f.boxcar.width);
        if (2 * guess.snr < f.fit.snr || gap < kernels::tile_samples) found.push_back(guess);
        const Bins span =
            Bins::around(left.frame.bin_of(guess.time), static_cast<float>(guess.width / left.frame.bin_s), left.bins);
        for (int row = 0; row < left.rows; ++row) {
            std::fill_n(left.values.data() + left.offset(row) + span.first, span.size(), 0);
            std::fill_n(left.weights.data() + left.offset(row) + span.first, span.size(), 0);
        }
    }
    return found;
}

}  // namespace hd
