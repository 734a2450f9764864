// With z = t / sigma, phi and Phi the normal density and distribution, and x = sigma / tail - z, the Gaussian with its
// tail has the density E / tail, where
//     E = exp(x^2 / 2 - z^2 / 2) Phi(-x) = phi(z) M(x),    M being Mills's ratio.
// Its integral is Phi - E, and the integral of that is sigma (z Phi + phi) - tail (Phi - E). The box and the bin each
// take one difference of the last. A narrow box only widens the Gaussian, and then the first integral will do.

#include "pipeline/analysis/bursts/profile.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

namespace hd::bursts {
namespace {

/// Beyond these, under 3e-4 of the area is left.
constexpr double reach_sigmas = 4.5, reach_tails = 8;
/// A box this narrow differs from a Gaussian of its variance by 0.2 % of the peak.
constexpr double narrow_box_sigmas = 1.2;
/// Beyond this, phi is under 1e-11.
constexpr double far_sigmas = 7;

/// Phi(-x) / phi(x) for x from 0, to 1e-8, in a fifth of the time that erfc and exp take.
class MillsRatio {
public:
    MillsRatio() {
        for (std::size_t i = 0; i < values_.size(); ++i) {
            const double x = static_cast<double>(i) * step;
            values_[i] = std::sqrt(std::numbers::pi / 2) * std::exp(x * x / 2) * std::erfc(x / std::numbers::sqrt2);
            rises_[i] = (x * values_[i] - 1) * step;
        }
    }

    double operator()(double x) const {
        if (!(x < end)) return 1 / (x + 1 / (x + 2 / (x + 3 / (x + 4 / x))));
        const int i = static_cast<int>(x / step);
        const double u = x / step - i, rise = values_[i + 1] - values_[i];
        return values_[i] + u * (rise + (1 - u) * ((1 - u) * (rises_[i] - rise) - u * (rises_[i + 1] - rise)));
    }

private:
    static constexpr double step = 1.0 / 32, end = 16;
    std::array<double, static_cast<int>(end / step) + 1> values_{}, rises_{};
};

const MillsRatio mills_ratio;

/// The parts of the integrals at evenly spaced times. Both exponentials go from one time to the next by products.
class Terms {
public:
    Terms(double first_s, double step_s, double sigma_s, double tail_s)
        : sigma_(sigma_s),
          per_sigma_(1 / sigma_s),
          tail_(tail_s),
          per_tail_(tail_s > 0 ? 1 / tail_s : 0),
          step_(step_s * per_sigma_),
          z_(first_s * per_sigma_ - step_),
          narrowing_(std::exp(-step_ * step_)),
          decay_(std::exp(-step_s * per_tail_)) {}

    [[gnu::always_inline]] void next() {
        z_ += step_;
        if (std::abs(z_) > far_sigmas) {
            density_ = 0;
        } else if (density_ == 0) {
            density_ = std::exp(-z_ * z_ / 2) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
            ratio_ = std::exp(-step_ * (z_ + step_ / 2));
        } else {
            density_ *= std::exchange(ratio_, ratio_ * narrowing_);
        }
        const double beyond = density_ > 0 ? density_ * mills_ratio(std::abs(z_)) : 0;
        below_ = z_ > 0 ? 1 - beyond : beyond;
        if (tail_ == 0) return;
        x_ = sigma_ * per_tail_ - z_;
        if (x_ < 0) exponential_ = exponential_ > 0 ? exponential_ * decay_ : std::exp((x_ - z_) * (x_ + z_) / 2);
        const double part = density_ > 0 ? density_ * mills_ratio(std::abs(x_)) : 0;
        e_ = x_ < 0 ? exponential_ - part : part;
    }

    // Each comes with its derivatives by the centre, the variance and the logarithm of the tail.

    [[nodiscard]] std::array<double, 4> first_integral() const {
        const double gaussian = density_ * per_sigma_, value = e_ * per_tail_;
        if (tail_ == 0) return {below_, -gaussian, -z_ * gaussian * per_sigma_ / 2, 0};
        return {below_ - e_, -value, (gaussian - value) * per_tail_ / 2, sigma_ * per_tail_ * (x_ * e_ - density_)};
    }

    [[nodiscard]] std::array<double, 4> second_integral() const {
        const double ramp = sigma_ * (z_ * below_ + density_), integral = below_ - e_;
        if (tail_ == 0) return {ramp, -below_, density_ * per_sigma_ / 2, 0};
        return {ramp - tail_ * integral, -integral, e_ * per_tail_ / 2,
                sigma_ * (density_ - x_ * e_) - tail_ * integral};
    }

private:
    double sigma_, per_sigma_, tail_, per_tail_, step_, z_, narrowing_, decay_;
    double density_ = 0, ratio_ = 0, exponential_ = 0, below_ = 0, x_ = 0, e_ = 0;
};

}  // namespace

void Profile::compute(const Shape& shape, double bin_s, int bins) {
    const double reach_s = reach_sigmas * shape.sigma_s + shape.box_s / 2;
    const auto bin_at = [&](double time_s) {
        return time_s > 0 ? static_cast<int>(std::min<double>(time_s / bin_s, bins)) : 0;
    };
    first = bin_at(shape.centre_s - reach_s);
    end = std::max(bin_at(shape.centre_s + reach_s + reach_tails * shape.tail_s + bin_s), first);
    for (auto* output : {&value, &by_centre, &by_variance, &by_log_tail}) output->resize(end - first);
    if (first == end) return;

    const auto take_differences = [&](double scale, const auto& next) {
        std::array<double, 4> before = next();
        for (int i = 0; i < end - first; ++i) {
            const std::array<double, 4> here = next();
            value[i] = scale * (here[0] - before[0]);
            by_centre[i] = scale * (here[1] - before[1]);
            by_variance[i] = scale * (here[2] - before[2]);
            by_log_tail[i] = scale * (here[3] - before[3]);
            before = here;
        }
    };
    const double first_s = first * bin_s - shape.centre_s;
    if (shape.box_s < narrow_box_sigmas * shape.sigma_s) {
        Terms terms(first_s, bin_s, std::sqrt(shape.sigma_s * shape.sigma_s + shape.box_s * shape.box_s / 12),
                    shape.tail_s);
        return take_differences(1 / bin_s, [&] {
            terms.next();
            return terms.first_integral();
        });
    }
    Terms early(first_s - shape.box_s / 2, bin_s, shape.sigma_s, shape.tail_s),
        late(first_s + shape.box_s / 2, bin_s, shape.sigma_s, shape.tail_s);
    take_differences(1 / (shape.box_s * bin_s), [&] {
        early.next();
        late.next();
        const auto a = late.second_integral(), b = early.second_integral();
        return std::array{a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]};
    });
}

}  // namespace hd::bursts
