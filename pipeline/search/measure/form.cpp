// A small change to a pulse's arrival, width or shape adds a multiple of one of the functions that are orthogonal to
// its bell. So each row's responses to those tell the changes by linear least squares, with no further fitting.

#include <algorithm>
#include <array>
#include <numbers>

#include "pipeline/search/measure/resemblance.hpp"

namespace hd {
namespace {

using Sum = Picture::Sum;

/// The responses to changes of a row's pulse, in units of which each is value / weight.
struct Changes {
    Sum late;    ///< by this many sigmas
    Sum wider;   ///< the logarithm of the factor
    Sum square;  ///< 1 for a boxcar
};

Sum& operator+=(Sum& sum, const Sum& more) { return sum = {sum.value + more.value, sum.weight + more.weight}; }

/// [row of the fit's band]
std::vector<Changes> changes_of(const Fitted& f) {
    constexpr float boxcar_hermite = -0.038F;  // a boxcar's multiple of the fourth function, at its best bell
    const Picture& picture = f.picture;
    std::vector<Changes> rows;
    rows.reserve(f.fit.band.size());
    Sum height;
    std::array<float, picture_bins> shape{};
    for (int row = f.fit.band.first; row < f.fit.band.end; ++row) {
        const Bell bell = f.bells[row];
        const Bins span = bell.within(loud_sigmas, picture.bins);
        bell.draw(span, 1, shape.data());
        // The height's is first.
        std::array<float, 4> values{}, weights{};
        for (int i = span.first; i < span.end; ++i) {
            const float z = (static_cast<float>(i) + 0.5F - bell.centre) * (1 / bell.sigma);
            const std::array<float, 4> factors{1, z, z * z - 0.5F, boxcar_hermite * (4 * z * z * (z * z - 3) + 3)};
            const float value = shape[i] * picture.values[picture.offset(row) + i];
            const float weight = square(shape[i]) * picture.weights[picture.offset(row) + i];
            for (std::size_t k = 0; k < factors.size(); ++k) {
                values[k] += factors[k] * value;
                weights[k] += square(factors[k]) * weight;
            }
        }
        const auto sum = [&, own = f.fit.spectrum[row]](int k) {
            return Sum{own * values[k], square(own) * weights[k]};
        };
        height += sum(0);
        rows.push_back({sum(1), sum(2), sum(3)});
    }
    const float scale = height.value > 0 ? height.value / height.weight : 0;
    for (Changes& own : rows) {
        for (Sum* sum : {&own.late, &own.wider, &own.square}) *sum = {sum->value * scale, sum->weight * square(scale)};
    }
    return rows;
}

/// Fits terms to the rows' changes one after another, each with what the earlier ones cannot explain.
class Regression {
public:
    explicit Regression(std::vector<Sum> rows) : left_(std::move(rows)) {}

    /// Returns the term's coefficient, as value / weight. The weight is one over its variance.
    Sum fit(std::vector<double> term) {
        const double whole = product(term, term);
        for (const std::vector<double>& earlier : terms_) {
            const double share = product(term, earlier) / product(earlier, earlier);
            for (std::size_t i = 0; i < term.size(); ++i) term[i] -= share * earlier[i];
        }
        const double weight = product(term, term);
        if (!(weight > 1e-12 * whole)) return {};
        double value = 0;
        for (std::size_t i = 0; i < term.size(); ++i) value += term[i] * left_[i].value;
        for (std::size_t i = 0; i < term.size(); ++i)
            left_[i].value -= static_cast<float>(value / weight * term[i]) * left_[i].weight;
        terms_.push_back(std::move(term));
        return {static_cast<float>(value), static_cast<float>(weight)};
    }

    /// The squared S/N that the terms leave in the band's strips, less what noise gives.
    [[nodiscard]] float excess() const {
        const std::size_t strips = std::min<std::size_t>(left_.size(), band_strips);
        auto total = static_cast<float>(terms_.size());
        for (std::size_t strip = 0; strip < strips; ++strip) {
            Sum sum;
            for (std::size_t i = strip * left_.size() / strips; i < (strip + 1) * left_.size() / strips; ++i)
                sum += left_[i];
            if (sum.weight > 0) total += square(sum.snr()) - 1;
        }
        return total;
    }

private:
    [[nodiscard]] double product(std::span<const double> a, std::span<const double> b) const {
        double sum = 0;
        for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i] * left_[i].weight;
        return sum;
    }

    std::vector<Sum> left_;
    std::vector<std::vector<double>> terms_;
};

/// A value for each row of the fit's band.
template <class Function>
auto for_band(const Fit& fit, Function of_row) {
    std::vector<decltype(of_row(0))> values(fit.band.size());
    for (int row = fit.band.first; row < fit.band.end; ++row) values[row - fit.band.first] = of_row(row);
    return values;
}

/// A sweep that goes as f^-index, and has the slope of a dispersed one at f0, is late by (index - 2) * ln(f / f0)^2
/// times the dispersed one's whole delay at f0.
void describe_sweep(const Fitted& f, std::span<const Changes> changes, Features& out) {
    constexpr float unknown_index = 1000;
    const Fit& fit = f.fit;
    const auto mhz = [&](int row) {
        return (f.band.freq_mhz[f.band.coarse[row].first] + f.band.freq_mhz[f.band.coarse[row].end - 1]) / 2;
    };
    const auto sigma_s = [&](int row) { return f.bells[row].sigma * f.picture.frame.bin_s; };
    const double whole_delay = fit.shape.dm * dispersion_constant / square(mhz(fit.middle()));
    Regression arrival(for_band(fit, [&](int row) { return changes[row - fit.band.first].late; }));
    arrival.fit(for_band(fit, [&](int row) { return 1 / sigma_s(row); }));
    arrival.fit(for_band(fit, [&](int row) { return f.band.coarse[row].delay / sigma_s(row); }));
    const Sum bend = arrival.fit(for_band(
        fit, [&](int row) { return whole_delay * square(std::log(mhz(row) / mhz(fit.middle()))) / sigma_s(row); }));
    const float weight = std::max(bend.weight, 1 / square(unknown_index));
    out.sweep_index = 2 + bend.value / weight;
    out.sweep_index_error = 1 / std::sqrt(weight);
    out.stagger_share = arrival.excess() / square(fit.snr);

    const double width_s = boxcar_sigmas * sigma_s(fit.middle());
    const Span own = f.band.span(f.band.coarse[fit.band.first].first, f.band.coarse[fit.band.end - 1].end);
    out.sweep_widths = static_cast<float>(std::abs(fit.shape.dm) * own.extent / width_s);
    out.smear_widths = static_cast<float>(std::abs(fit.shape.dm - f.freedom.coherent_dm) * own.smear / width_s);
    out.band_share = static_cast<float>(own.size()) / static_cast<float>(f.band.rows());
}

void describe_profile(const Fitted& f, std::span<const Changes> changes, Features& out) {
    const Fit& fit = f.fit;
    Regression width(for_band(fit, [&](int row) { return changes[row - fit.band.first].wider; }));
    width.fit(std::vector(fit.band.size(), 1.0));
    const Sum slope = width.fit(for_band(fit, [&](int row) { return static_cast<double>(row) / fit.band.size(); }));
    const double fitted = f.fitter.spread(fit.shape, fit.band.end - 1) / f.fitter.spread(fit.shape, fit.band.first);
    // Adding 1 to a weight keeps a value that the data cannot tell near 0.
    out.widening = static_cast<float>(std::log(fitted)) + slope.value / (slope.weight + 1);
    Sum squareness;
    for (const Changes& own : changes) squareness += own.square;
    out.squareness = squareness.value / (squareness.weight + 1);
}

/// The S/N of the best Gaussian spectrum, whose centre may lie outside the channels.
float smooth_snr(const Fit& fit, int rows) {
    std::vector<float> bell(rows);
    const auto snr_of = [&](float centre, float sigma) {
        const auto row_at = [&](float row) {
            return static_cast<int>(std::clamp(row, 0.0F, static_cast<float>(rows)));
        };
        const int first = row_at(centre - 4 * sigma);
        const auto shape = std::span(bell).first(row_at(centre + 4.8F * sigma + 0.5F) - first);
        kernels::cpu::fill_bell(centre - static_cast<float>(first), sigma, shape);
        const auto [signal, variance] =
            kernels::cpu::match(shape, fit.signal.data() + first, fit.variance.data() + first);
        return Sum{signal, variance}.snr();
    };
    float centre = static_cast<float>(fit.band.first + fit.band.end) / 2;
    float sigma = static_cast<float>(fit.band.size() / boxcar_sigmas);
    float best = snr_of(centre, sigma);
    for (const float step : {0.5F, 0.5F, 0.5F, 0.3F, 0.3F, 0.15F, 0.08F}) {
        const std::array<std::pair<float, float>, 4> tried{{{centre - step * sigma, sigma},
                                                            {centre + step * sigma, sigma},
                                                            {centre, sigma * (1 + step)},
                                                            {centre, sigma / (1 + step)}}};
        for (const auto& [middle, spread] : tried) {
            if (const float snr = snr_of(middle, spread); snr > best)
                std::tie(best, centre, sigma) = std::tuple(snr, middle, spread);
        }
    }
    return best;
}

void describe_spectrum(const Fitted& f, Features& out) {
    const Fit& fit = f.fit;
    const int rows = f.picture.rows;
    const auto sum = [&](int first, int end) {
        Sum total;
        for (int row = std::max(first, 0); row < std::min(end, rows); ++row)
            total += {fit.signal[row], fit.variance[row]};
        return total;
    };
    // An edge that is the end of the channels, or of those that were recorded, says nothing.
    const Interval box = best_interval(fit.signal, fit.variance, std::max(fit.band.size() / 2, 1), rows);
    const Sum whole = sum(box.first, box.end);
    const int reach = std::max(box.size() / 5, 1);
    const auto step = [&](const Sum& inside, const Sum& outside) {
        if (whole.value <= 0 || std::min(inside.weight, outside.weight) * 16 < whole.weight) return 0.0F;
        return (inside.value / inside.weight - outside.value / outside.weight) * whole.weight / whole.value;
    };
    out.edge_step = (step(sum(box.first, box.first + reach), sum(box.first - reach, box.first)) +
                     step(sum(box.end - reach, box.end), sum(box.end, box.end + reach))) /
                    2;
    const float gain = square(box.snr) - square(std::max(smooth_snr(fit, rows), sum(0, rows).snr()));
    out.edge_snr = std::copysign(std::sqrt(std::abs(gain)), gain);

    Regression heights(for_band(fit, [&](int row) { return sum(row, row + 1); }));
    const auto offset = [&](int row) { return static_cast<double>(row - fit.middle()); };
    heights.fit(std::vector(fit.band.size(), 1.0));
    heights.fit(for_band(fit, offset));
    heights.fit(for_band(fit, [&](int row) { return square(offset(row)); }));
    out.patchy_share = heights.excess() / square(fit.snr);
    float grain = 0;
    for (int row = fit.band.first + 1; row < fit.band.end; ++row) {
        const float above = fit.variance[row - 1];
        const float below = fit.variance[row];
        if (std::min(above, below) < 1e-6F) continue;
        grain += square(fit.signal[row] / below - fit.signal[row - 1] / above) / (1 / above + 1 / below) - 1;
    }
    out.grain_share = grain / square(fit.snr);
}

}  // namespace

void describe_form(const Fitted& fitted, Features& features) {
    const std::vector<Changes> changes = changes_of(fitted);
    describe_sweep(fitted, changes, features);
    describe_profile(fitted, changes, features);
    describe_spectrum(fitted, features);
}

}  // namespace hd
