#include <algorithm>
#include <array>

#include "pipeline/search/measure/resemblance.hpp"

namespace hd {
namespace {

/// What is left of the picture as it came once the pulse is taken off, in boxes about as wide as the pulse.
class Remainder {
public:
    explicit Remainder(const Fitted& f)
        : bells_(f.bells),
          sigma_(bells_[f.fit.middle()].sigma),
          box_(std::max(nearest(boxcar_sigmas * sigma_), 1)),
          boxes_(residual(f, f.pictures.plain, false)) {
        for (auto* table : {&boxes_.values, &boxes_.weights}) kernels::cpu::sum_boxes(*table, box_, table->data());
    }

    /// Bins: the pulse's standard deviation in the middle of its band, and the width of a box.
    [[nodiscard]] float sigma() const { return sigma_; }
    [[nodiscard]] float box() const { return static_cast<float>(box_); }

    /// The box that follows the pulse by `late` bins. It is empty unless the picture has all of it.
    [[nodiscard]] Picture::Sum at(int row, float late) const {
        const float first = bells_[row].centre + late - box() / 2 + 0.5F;
        if (!(first >= 1 && first < static_cast<float>(boxes_.bins - box_))) return {};
        const std::size_t i = boxes_.offset(row) + static_cast<int>(first);
        return boxes_.weights[i] > 0.05F ? Picture::Sum{boxes_.values[i], boxes_.weights[i]} : Picture::Sum{};
    }

private:
    std::span<const Bell> bells_;
    float sigma_;
    int box_;
    Picture boxes_;  ///< each bin holds the box that begins there
};

/// The squared S/N beyond that of noise in the three boxes on one side of the pulse, over the pulse's.
float side_share(const Fit& fit, const Remainder& left, float side) {
    const int parts = std::min(fit.band.size(), 4);
    float total = 0;
    for (const float boxes : {1.0F, 2.0F, 3.0F}) {
        for (int part = 0; part < parts; ++part) {
            Picture::Sum sum;
            for (int i = part * fit.band.size() / parts; i < (part + 1) * fit.band.size() / parts; ++i) {
                const Picture::Sum box = left.at(fit.band.first + i, side * boxes * left.box());
                sum = {sum.value + box.value, sum.weight + box.weight};
            }
            if (sum.weight > 0) total += square(sum.snr()) - 1;
        }
    }
    return total / square(fit.snr);
}

/// The most that one row may count for, so that a track is not made of a few loud ones.
float most_of_row(const Fit& fit) { return real_sigmas + 2 * fit.snr / std::sqrt(static_cast<float>(fit.band.size())); }

/// A template fits the part of another curve that stays within its width. The rest goes on from the ends of that band,
/// about a sigma off the sweep at first.
float stray_snr(const Fit& fit, const Remainder& left, int rows) {
    const float most = most_of_row(fit);
    const float half_band = static_cast<float>(fit.band.size()) / 2;
    float best = 0;
    const auto follow = [&](int from, int direction, float slope, float curve) {
        float sum = 0;
        for (int i = 0, row = from; row >= 0 && row < rows && i < 2 * fit.band.size(); ++i, row += direction) {
            const float beyond = (static_cast<float>(i) + 0.5F) / half_band;
            const float late = std::copysign(1.0F, slope) + slope * beyond * (1 + curve * beyond);
            const Picture::Sum box = left.at(row, late * left.sigma());
            if (2 * std::abs(late) * left.sigma() > picture_bins) break;
            sum += std::clamp(box.snr(), -most, most);
            if (8 * (i + 1) >= fit.band.size() && sum > 0) best = std::max(best, sum * sum / static_cast<float>(i + 1));
        }
    };
    for (const float slope : {-16.F, -8.F, -4.F, -2.F, 2.F, 4.F, 8.F, 16.F}) {
        for (const float curve : {0.0F, 0.6F}) {
            follow(fit.band.first - 1, -1, slope, curve);
            follow(fit.band.end, 1, slope, curve);
        }
    }
    return std::sqrt(best);
}

float crossing_snr(const Fitted& f, const Remainder& left) {
    const float most = most_of_row(f.fit);
    const auto slope = static_cast<float>(f.fit.shape.dm / f.picture.frame.bin_s);
    const auto bins_of = [&](int row) { return slope * f.picture.delay[row]; };
    const float first = bins_of(f.fit.band.first);
    const float length = bins_of(f.fit.band.end - 1) - first;
    const int moments = static_cast<int>(std::min<float>(std::abs(length) / left.box(), band_strips)) + 1;
    float best = 0;
    for (int i = 0; i < moments; ++i) {
        const float moment = first + length * (static_cast<float>(i) + 0.5F) / static_cast<float>(moments);
        Picture::Sum total;
        for (int row = 0; row < f.picture.rows; ++row) {
            const Picture::Sum box = left.at(row, moment - bins_of(row));
            if (box.weight > 0) total = {total.value + std::clamp(box.snr(), -most, most), total.weight + 1};
        }
        best = std::max(best, total.snr());
    }
    return best;
}

/// Each of the event's rows counts by its share of the event's power.
void describe_unrest(const Fit& fit, const Remainder& left, int rows, Features& out) {
    constexpr float loudest = 10;
    constexpr int closest = 4, furthest = 12;  // boxes from the pulse
    Picture::Sum inside{1e-6F, 1e-6F};
    Picture::Sum outside = inside;
    for (int row = 0; row < rows; ++row) {
        const bool own = fit.band.holds(row);
        const float weight = own ? square(std::max(fit.snr_of(row), 1.0F)) : 1;
        Picture::Sum powers;
        for (int boxes = closest; boxes <= furthest; ++boxes) {
            for (const int side : {-1, 1}) {
                const Picture::Sum box = left.at(row, static_cast<float>(side * boxes) * left.box());
                if (box.weight <= 0) continue;
                powers = {powers.value + std::min(square(box.value) / box.weight, square(loudest)), powers.weight + 1};
            }
        }
        Picture::Sum& sum = own ? inside : outside;
        sum = {sum.value + weight * powers.value, sum.weight + weight * powers.weight};
    }
    out.unrest = inside.value / inside.weight;
    out.unrest_outside = outside.value / outside.weight;
}

float echo_snr(const Picture& series, Bins pulse, int box) {
    const BoxSums sums(series, 0, series.rows, box);
    float best = 0;
    for (int i = 0; i < sums.count; ++i) {
        const Picture::Sum sum{sums.values[i], sums.weights[i]};
        if (sum.weight > 0.5F && (i + box <= pulse.first || i >= pulse.end)) best = std::max(best, sum.snr());
    }
    return best;
}

}  // namespace

void describe_surroundings(const Fitted& fitted, const Picture& series, Bins pulse, Features& features) {
    const Remainder left(fitted);
    features.before_share = side_share(fitted.fit, left, -1);
    features.after_share = side_share(fitted.fit, left, 1);
    features.stray_snr = stray_snr(fitted.fit, left, fitted.picture.rows);
    features.crossing_snr = crossing_snr(fitted, left);
    describe_unrest(fitted.fit, left, fitted.picture.rows, features);
    features.echo_snr = echo_snr(series, pulse, static_cast<int>(left.box()));
}

}  // namespace hd
