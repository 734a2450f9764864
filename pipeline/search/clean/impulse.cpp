#include "pipeline/search/clean/impulse.hpp"

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

constexpr float least_snr = 9;

using Profile = std::array<float, impulse_bins>;

class Picture {
public:
    Picture(std::span<const std::int32_t> counts, int groups) : rows_(groups) {
        Profile total{};
        for (std::size_t g = 0; g < rows_.size(); ++g) {
            for (std::size_t i = 0; i < impulse_bins; ++i) {
                total[i] += rows_[g][i] = static_cast<float>(counts[g * impulse_bins + i]) / kernels::group_sigma;
            }
        }
        // What is left of a drift is the same in all groups. Only a plain one is worth the noise of taking it off.
        const float level = median(total);
        const float offset = level * ramp_between(std::abs(level) / std::sqrt(static_cast<float>(groups)), 0.4F, 0.8F);
        for (Profile& row : rows_) {
            for (float& value : row) value -= offset / static_cast<float>(groups);
        }
    }

    /// In sigma.
    [[nodiscard]] Profile profile(int first_group, int end_group) const {
        Profile total{};
        const float scale = 1 / std::sqrt(static_cast<float>(end_group - first_group));
        for (int g = first_group; g < end_group; ++g) {
            for (std::size_t i = 0; i < impulse_bins; ++i) total[i] += scale * rows_[g][i];
        }
        return total;
    }

    /// Each group's response to a template of unit norm.
    [[nodiscard]] std::vector<float> spectrum(const Profile& shape) const {
        std::vector<float> result;
        result.reserve(rows_.size());
        for (const Profile& row : rows_)
            result.push_back(std::transform_reduce(row.begin(), row.end(), shape.begin(), 0.0F));
        return result;
    }

private:
    std::vector<Profile> rows_;
};

template <class Shape>
Profile unit_template(Shape shape) {
    Profile result{};
    for (int i = 0; i < impulse_bins; ++i) result[i] = shape(static_cast<float>(i) + 0.5F);
    const float norm = std::sqrt(std::transform_reduce(result.begin(), result.end(), result.begin(), 0.0F));
    for (float& value : result) value /= norm;
    return result;
}

}  // namespace

std::optional<Impulse> fit_impulse(const Band& band, std::span<const std::int32_t> picture, int width, double bin_s) {
    const int groups = band.group_count();
    const Picture data(picture, groups);
    Run time{(impulse_bins - width) / 2, (impulse_bins + width) / 2};
    Run span;
    Profile profile{};
    std::vector<float> spectrum;
    for (int round = 0; round < 2; ++round) {
        spectrum = data.spectrum(unit_template([&](float t) { return time.holds(static_cast<int>(t)) ? 1.0F : 0.0F; }));
        span = best_run(spectrum, {}, std::max(groups / 20, 3), groups);
        profile = data.profile(span.first, span.end);
        const int margin = std::max(impulse_bins / 2 - 2 * width, 0);
        time = best_run(std::span(profile).subspan(margin, impulse_bins - 2 * margin), {}, 1, 3 * width);
        time.first += margin;
        time.end += margin;
    }
    if (time.snr < least_snr) return std::nullopt;
    // The crest of a hum or of red noise has troughs to match, and masking only the crests would make things worse.
    Profile upturned{};
    std::ranges::transform(profile, upturned.begin(), std::negate());
    if (time.snr < 2.5F * best_run(upturned, {}, time.size(), time.size()).snr) return std::nullopt;

    // Dispersion moves each group's pulse by its delay, which adds the pulse's derivative in proportion.
    const float centre = static_cast<float>(time.first + time.end) / 2;
    const float sigma = std::max(static_cast<float>(time.size()) / 2.8F, 0.6F);
    const auto bell = [&](float t) { return std::exp(-square((t - centre) / sigma) / 2); };
    const Profile smooth = unit_template(bell);
    const std::vector<float> lateness = data.spectrum(unit_template([&](float t) { return (t - centre) * bell(t); }));
    double weights = 0;
    double mean_delay = 0;
    for (int g = span.first; g < span.end; ++g) {
        weights += spectrum[g];
        mean_delay += spectrum[g] * band.groups[g].delay;
    }
    double lean = 0;
    double norm = 0;
    for (int g = span.first; g < span.end; ++g) {
        const double lever = band.groups[g].delay - mean_delay / weights;
        lean += lever * lateness[g];
        norm += lever * lever;
    }
    const auto dispersion = static_cast<float>(lean / std::sqrt(norm));
    const double dm_error = std::numbers::sqrt2 * sigma * bin_s / (time.snr * std::sqrt(norm / span.size()));
    const float smooth_snr = std::transform_reduce(profile.begin(), profile.end(), smooth.begin(), 0.0F);

    // Take the wings too, as far as they can be seen.
    const auto grow = [](Run& run, std::span<const float> values, int spare) {
        while (run.first > 0 && values[run.first - 1] > 1.5F) --run.first;
        while (run.end < std::ssize(values) && values[run.end] > 1.5F) ++run.end;
        run.first = std::max(run.first - spare, 0);
        run.end = std::min(run.end + spare, static_cast<int>(values.size()));
    };
    grow(time, profile, time.size() > 3 ? 1 : 0);
    grow(span, spectrum, 1 + static_cast<int>(static_cast<float>(8 * span.size()) / square(time.snr)));
    return Impulse{{time.first, time.end, span.first, span.end},
                   time.snr,
                   dispersion,
                   static_cast<float>((dispersion + 2) * dm_error),
                   square(smooth_snr) > square(time.snr) + 4};
}

}  // namespace hd
