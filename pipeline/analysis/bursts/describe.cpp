#include "pipeline/analysis/bursts/describe.hpp"

#include <cmath>

#include "pipeline/base/statistics.hpp"

namespace hd::bursts {
namespace {

/// A curvature or a slope is told from none at this many errors.
constexpr double least_sigmas = 3;

/// Gives any function of the model its error. The model is moved a little along each independent error in turn.
class Propagator {
public:
    /// A model, with the gains that suit it.
    struct State {
        Model model;
        std::vector<Evaluation::RowSums> rows;
    };

    explicit Propagator(const ChosenModel& chosen) : best_{chosen.solution.model, chosen.solution.at.rows} {
        const std::vector<double> steps = error_steps(chosen.solution);
        for (auto step = steps.begin(); step != steps.end();) {
            State& moved = moved_.emplace_back(best_);
            for (double* parameter : moved.model.parameters()) *parameter += nudge * *step++;
            if (moved.model.modulation > 0) moved.rows = evaluate(moved.model, chosen.grid, chosen.noise).rows;
        }
    }

    [[nodiscard]] Fitted operator()(const std::function<double(const State&)>& value_of) const {
        const double value = value_of(best_);
        double variance = 0;
        for (const State& moved : moved_) variance += square((value_of(moved) - value) / nudge);
        return {value, std::sqrt(variance)};
    }

    [[nodiscard]] const State& best() const { return best_; }

private:
    static constexpr double nudge = 1e-3;

    State best_;
    std::vector<State> moved_;
};

using State = Propagator::State;

Fitted scaled(Fitted fitted, double factor) { return {fitted.value * factor, fitted.error * factor}; }

Fitted with_more_error(Fitted fitted, double error) { return {fitted.value, std::hypot(fitted.error, error)}; }

class Describer {
public:
    Describer(const ChosenModel& chosen, std::span<const std::size_t> own, double unit_jy)
        : solution_(chosen.solution),
          model_(solution_.model),
          grid_(chosen.grid),
          own_(own),
          unit_jy_(unit_jy),
          fitted_(chosen) {
        for (const Grid::Row& row : grid_.rows) {
            if (row.weight == 0) continue;
            lowest_mhz_ = std::min(lowest_mhz_, row.freq_mhz);
            highest_mhz_ = std::max(highest_mhz_, row.freq_mhz);
        }
        for (std::size_t k = 0; k < model_.components.size(); ++k) peaked_.push_back(is_peaked(k));
        if (model_.sloped && !model_.dm_known) weigh_slopes();
    }

    [[nodiscard]] FittedBurst burst() const {
        FittedBurst out{.dm_structure = with_more_error(fitted_([&](const State& s) { return structure_dm(s.model); }),
                                                        dm_scatter_),
                        .scatter_s = model_.scattered ? fitted_([](const State& s) { return s.model.scatter_s(); })
                                                      : Fitted{0, NAN},
                        .fluence_jy_ms = fluence(own_),
                        .peak_jy = peak(),
                        .snr = 0};
        for (const std::size_t k : own_) {
            out.components.push_back(component(k));
            for (const std::size_t l : own_) out.snr += solution_.at.products[k * model_.components.size() + l];
        }
        out.snr = std::sqrt(out.snr);
        out.drift_mhz_per_ms = scaled(drift(out.components), 1e-3);
        out.duration_s = own_.size() == 1 ? out.components.front().fwhm_s : duration(out.components);
        if (grid_.rows.size() > 1) return out;
        // A time series has no spectrum.
        out.dm_structure = out.drift_mhz_per_ms = {};
        for (FittedComponent& c : out.components) c.centre_mhz = c.band_mhz = {};
        return out;
    }

private:
    /// Whether a spectrum is a Gaussian whose centre is in the band, or near enough to be measured.
    [[nodiscard]] bool is_peaked(std::size_t k) const {
        const Fitted curvature = fitted_([&](const State& s) { return s.model.components[k].curvature; });
        const double middle_mhz = (grid_.low_mhz() + grid_.high_mhz()) / 2;
        return curvature.value < -least_sigmas * curvature.error &&
               std::abs(peak_mhz(model_.components[k]) - middle_mhz) < 0.75 * (grid_.high_mhz() - grid_.low_mhz());
    }

    static double peak_mhz(const Component& c) { return c.pivot_mhz - c.band_mhz * c.tilt / (2 * c.curvature); }

    /// Beyond the outermost data, a spectrum may fall but not rise.
    [[nodiscard]] double area(const Component& c, double freq_mhz) const {
        return std::min(c.area(freq_mhz), c.area(std::clamp(freq_mhz, lowest_mhz_, highest_mhz_)));
    }

    /// A component's part, from one row, of the mean area over the band.
    [[nodiscard]] double share(const State& s, std::size_t k, std::size_t r) const {
        return area(s.model.components[k], grid_.rows[r].freq_mhz) * grid_.rows[r].channels / grid_.header->channels();
    }

    /// The mean of (f - about)^power over a spectrum within the band.
    [[nodiscard]] double moment(const State& s, std::size_t k, double about_mhz, int power) const {
        double sum = 0, total = 0;
        for (std::size_t r = 0; r < grid_.rows.size(); ++r) {
            sum += share(s, k, r) * std::pow(grid_.rows[r].freq_mhz - about_mhz, power);
            total += share(s, k, r);
        }
        return sum / total;
    }

    [[nodiscard]] double centre_mhz(const State& s, std::size_t k) const {
        return peaked_[k] ? peak_mhz(s.model.components[k]) : moment(s, k, 0, 1);
    }

    [[nodiscard]] double band_mhz(const State& s, std::size_t k) const {
        const Component& c = s.model.components[k];
        if (peaked_[k]) return fwhm_sigmas * c.band_mhz / std::sqrt(-2 * c.curvature);
        return std::sqrt(12 * moment(s, k, centre_mhz(s, k), 2) +
                         square(grid_.rows.front().high_mhz - grid_.rows.front().low_mhz));
    }

    /// The DM at which one component stands upright.
    static double upright_dm(const Model& model, std::size_t k) {
        const Component& c = model.components[k];
        return model.dm - c.slope / delay_per_dm(c.pivot_mhz - 0.5, c.pivot_mhz + 0.5);
    }

    /// Components that stand upright at different DMs are aligned best by the weighted mean of those. Its error takes
    /// in their scatter.
    void weigh_slopes() {
        double total = 0;
        for (std::size_t k = 0; k < model_.components.size(); ++k)
            total += dm_weights_.emplace_back(
                1 / square(fitted_([&](const State& s) { return upright_dm(s.model, k); }).error));
        for (double& weight : dm_weights_) weight /= total;
        double variance = 0;
        for (std::size_t k = 0; k < dm_weights_.size(); ++k)
            variance += dm_weights_[k] * square(upright_dm(model_, k) - structure_dm(model_));
        dm_scatter_ = std::sqrt(variance / std::max(static_cast<double>(dm_weights_.size()) - 1, 1.0));
    }

    [[nodiscard]] double structure_dm(const Model& model) const {
        double dm = dm_weights_.empty() ? model.dm : 0;
        for (std::size_t k = 0; k < dm_weights_.size(); ++k) dm += dm_weights_[k] * upright_dm(model, k);
        return dm;
    }

    [[nodiscard]] double time_s(const State& s, std::size_t k) const {
        const double freq_mhz = std::clamp(centre_mhz(s, k), grid_.low_mhz(), grid_.high_mhz());
        return s.model.time_s(s.model.components[k], freq_mhz, grid_, structure_dm(s.model));
    }

    /// To first order, which holds however little the data say of its logarithm.
    [[nodiscard]] double variance_s2(const State& s, std::size_t k) const {
        const double best = model_.components[k].log_sigma;
        return std::exp(2 * best) * (1 + 2 * (s.model.components[k].log_sigma - best));
    }

    /// The error of a width that is not resolved is the width that would be.
    [[nodiscard]] Fitted fwhm(std::size_t k) const {
        const auto [variance, error] = fitted_([&](const State& s) { return variance_s2(s, k); });
        return scaled({std::sqrt(variance), error / (std::sqrt(variance) + std::sqrt(std::max(variance, error)))},
                      fwhm_sigmas);
    }

    [[nodiscard]] FittedComponent component(std::size_t k) const {
        const double pivot_mhz = model_.components[k].pivot_mhz,
                     top_delay = dispersion_constant / square(grid_.top_mhz());
        const double delay = delay_per_dm(pivot_mhz, grid_.top_mhz());
        const Fitted infinite =
            fitted_([&](const State& s) { return time_s(s, k) - structure_dm(s.model) * top_delay; });
        return {.time_s = with_more_error(fitted_([&](const State& s) { return time_s(s, k); }), dm_scatter_ * delay),
                .infinite_error_s = std::hypot(infinite.error, dm_scatter_ * (delay + top_delay)),
                .fwhm_s = fwhm(k),
                .centre_mhz = fitted_([&](const State& s) { return centre_mhz(s, k); }),
                .band_mhz = fitted_([&](const State& s) { return band_mhz(s, k); }),
                .fluence_jy_ms = fluence(std::array{k}),
                .snr = solution_.snr(k),
                .arrival_s = fitted_([&](const State& s) { return s.model.components[k].arrival_s; }),
                .arrival_mhz = pivot_mhz};
    }

    /// Of a sum over the rows, each with its gain, whose own errors are added.
    [[nodiscard]] Fitted over_band(const std::function<double(const State&, std::size_t)>& part) const {
        double variance = 0;
        for (std::size_t r = 0; r < grid_.rows.size() && model_.modulation > 0; ++r)
            variance += square(part(fitted_.best(), r)) * solution_.at.rows[r].gain_variance(model_.modulation);
        const Fitted sum = fitted_([&](const State& s) {
            double total = 0;
            for (std::size_t r = 0; r < grid_.rows.size(); ++r) total += s.rows[r].gain(model_.modulation) * part(s, r);
            return total;
        });
        return with_more_error(sum, std::sqrt(variance));
    }

    [[nodiscard]] Fitted fluence(std::span<const std::size_t> components) const {
        if (std::isnan(unit_jy_)) return {};
        return scaled(over_band([&](const State& s, std::size_t r) {
                          double sum = 0;
                          for (const std::size_t k : components) sum += share(s, k, r);
                          return sum;
                      }),
                      1e3 * unit_jy_);
    }

    /// A row's part of the mean over the band, in the sample about `time_s`. That is the time at the frequency `at_mhz`
    /// followed along the model's DM, so that it holds still when the DM is moved.
    [[nodiscard]] double flux(const State& s, std::size_t r, double time_s, double at_mhz) const {
        double sum = 0;
        for (const std::size_t k : own_) {
            const Component& c = s.model.components[k];
            Shape shape = s.model.shape(c, grid_, grid_.rows[r]);
            shape.centre_s = s.model.time_s(c, grid_.rows[r].freq_mhz, grid_, s.model.dm) - time_s +
                             grid_.header->tsamp / 2 + (s.model.dm - model_.dm) * delay_per_dm(at_mhz, grid_.top_mhz());
            profile_.compute(shape, grid_.header->tsamp, 1);
            if (!profile_.value.empty()) sum += share(s, k, r) * profile_.value.front();
        }
        return sum;
    }

    [[nodiscard]] Fitted peak() const {
        if (std::isnan(unit_jy_)) return {};
        double most = -HUGE_VAL, peak_s = 0, at_mhz = 0;
        for (const std::size_t k : own_) {
            const Component& c = model_.components[k];
            for (int step = -4; step <= 12; ++step) {
                const double time_s =
                    model_.time_s(c, c.pivot_mhz, grid_, model_.dm) + 0.2 * step * model_.sigma_s(c, grid_);
                double sum = 0;
                for (std::size_t r = 0; r < grid_.rows.size(); ++r)
                    sum += solution_.at.rows[r].gain(model_.modulation) * flux(fitted_.best(), r, time_s, c.pivot_mhz);
                if (sum > most) std::tie(most, peak_s, at_mhz) = std::tuple(sum, time_s, c.pivot_mhz);
            }
        }
        return scaled(over_band([&](const State& s, std::size_t r) { return flux(s, r, peak_s, at_mhz); }), unit_jy_);
    }

    /// MHz/s: the line through the components' centres, or the slope of the only one where the DM is known.
    [[nodiscard]] Fitted drift(std::span<const FittedComponent> components) const {
        if (own_.size() == 1) {
            if (!model_.sloped || !model_.dm_known) return {};
            const Fitted slope = fitted_([&](const State& s) { return s.model.components[own_.front()].slope; });
            if (std::abs(slope.value) < least_sigmas * slope.error) return {};
            return {1 / slope.value, slope.error / square(slope.value)};
        }
        const auto line = [&](const State& s, double more_dm) {
            double weights = 0, times = 0, freqs = 0, squares = 0, products = 0;
            for (std::size_t i = 0; i < own_.size(); ++i) {
                const double weight = 1 / square(components[i].centre_mhz.error), freq_mhz = centre_mhz(s, own_[i]);
                const double time = time_s(s, own_[i]) - components.front().time_s.value -
                                    more_dm * delay_per_dm(freq_mhz, grid_.top_mhz());
                weights += weight;
                times += weight * time;
                freqs += weight * freq_mhz;
                squares += weight * time * time;
                products += weight * time * freq_mhz;
            }
            return (weights * products - times * freqs) / (weights * squares - times * times);
        };
        const Fitted fitted = fitted_([&](const State& s) { return line(s, 0); });
        return with_more_error(fitted, line(fitted_.best(), dm_scatter_) - fitted.value);
    }

    [[nodiscard]] Fitted duration(std::span<const FittedComponent> components) const {
        return fitted_([&](const State& s) {
            double first_s = HUGE_VAL, last_s = -HUGE_VAL;
            for (std::size_t i = 0; i < own_.size(); ++i) {
                // The width moves with the variance as fwhm() has it.
                const auto [width_s, error_s] = components[i].fwhm_s;
                const double moved = variance_s2(s, own_[i]) - variance_s2(fitted_.best(), own_[i]);
                const double half_s = (width_s + square(fwhm_sigmas) * moved / (2 * std::max(width_s, error_s))) / 2;
                first_s = std::min(first_s, time_s(s, own_[i]) - half_s);
                last_s = std::max(last_s, time_s(s, own_[i]) + half_s);
            }
            return last_s - first_s;
        });
    }

    const Solution& solution_;
    const Model& model_;
    const Grid& grid_;
    std::span<const std::size_t> own_;
    double unit_jy_;
    Propagator fitted_;
    double lowest_mhz_ = HUGE_VAL, highest_mhz_ = 0;  ///< of the rows with data
    std::vector<bool> peaked_;                        ///< [component]
    std::vector<double> dm_weights_;                  ///< [component], if their slopes make the DM
    double dm_scatter_ = 0;
    mutable Profile profile_;
};

}  // namespace

FittedBurst describe(const ChosenModel& chosen, std::span<const std::size_t> components, double unit_jy) {
    return Describer(chosen, components, unit_jy).burst();
}

}  // namespace hd::bursts
