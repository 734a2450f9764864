#include "pipeline/search/clean/noise_learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

using kernels::tile_samples;
using kernels::cpu::Spectrum;
constexpr int length = kernels::most_coarse_channels;

/// The median of |x| for unit noise, and the variance of a variance that is judged by it, times the number of values.
constexpr float median_size = 0.6745F;
constexpr float median_inefficiency = 5.44F;
/// A spectrum is loud from this many times the most that noise gives it, which for one that was sought is the
/// Marchenko-Pastur edge.
constexpr float edge_margin = 1.3F;

float dot(const Spectrum& a, const Spectrum& b) {
    float product = 0;
    kernels::cpu::project_probes({&a, 1}, b, &product);
    return product;
}

float total(const Spectrum& spectrum) { return std::reduce(spectrum.begin(), spectrum.end()); }

void add_times(Spectrum& to, const Spectrum& more, float factor) {
    for (int c = 0; c < length; ++c) to[c] += more[c] * factor;
}

/// Makes it a unit vector at right angles to `others`. Returns false if nothing of it is left.
bool orthonormalise(Spectrum& spectrum, std::span<const Spectrum> others) {
    const float before = dot(spectrum, spectrum);
    for (const Spectrum& other : others) add_times(spectrum, other, -dot(spectrum, other));
    const float norm = dot(spectrum, spectrum);
    if (!(norm > 1e-6F * before)) return false;
    for (float& value : spectrum) value *= 1 / std::sqrt(norm);
    return true;
}

/// `sizes` are absolute values.
float variance_by_median(std::span<const float> sizes) { return square(median(sizes) / median_size); }

/// The least variance, over the expected one, that so many values show to be real.
float real_excess(std::size_t values) {
    return 1 + kernels::real_sigmas * std::sqrt(median_inefficiency / static_cast<float>(values));
}

}  // namespace

/// What is left of the probes, as the loud spectra are taken out of them.
struct NoiseLearner::Probes {
    std::span<Spectrum> left;
    std::array<float, memory> norms{};  ///< the sums of their squares

    /// Turns `direction` towards the spectrum along which they vary most. No probe counts for more than most do.
    bool approach_loudest(std::span<const Spectrum> found, Spectrum& direction) const {
        const float usual = std::max(median(std::span(norms).first(left.size())), 1.0F);
        std::array<float, memory> weights{};
        std::ranges::transform(norms, weights.begin(), [&](float norm) { return 1 / std::max(norm, usual); });
        for (int round = 0; round < 2; ++round) {
            Spectrum next = kernels::cpu::correlate_probes(left, weights.data(), direction);
            if (!orthonormalise(next, found)) return false;
            direction = next;
        }
        return true;
    }
};

NoiseLearner::NoiseLearner(const kernels::CoarseLayout& layout, bool cleans)
    : layout_(layout), cleans_(cleans), model_{} {
    model_.scale.fill(1);
    model_.weight.fill(1);
}

void NoiseLearner::add(std::span<const kernels::Probing::Value> probe) {
    if (std::ranges::none_of(probe, [](const auto& value) { return value.live > 0; })) return;
    const std::size_t slot = added_++ % memory;
    ++fresh_;
    if (slot == levels_.size()) {
        for (auto* table : {&levels_, &excesses_, &roots_}) table->push_back({});
    }
    const auto count_live = [&](float step) {
        const Spectrum roots = roots_[slot];
        for (int c = 0; c < length; ++c) live_[c] += roots[c] > 0 ? step : 0;
    };
    count_live(-1);
    kernels::cpu::unpack_probe(layout_, probe.data(), levels_[slot], excesses_[slot], roots_[slot]);
    count_live(1);
}

/// Returns the typical variance, which is 1 unless it is really more. A channel has that too, unless its own is really
/// more.
float NoiseLearner::find_variances(std::span<const Spectrum> probes, Spectrum& variances) const {
    const auto count_above = [&](float variance) {
        return kernels::cpu::count_above(probes, median_size * std::sqrt(variance));
    };
    // Counting is far quicker than a median, and mostly shows that none is needed.
    const auto is_over_half = [](float count, float of) {
        return 2 * count > of + kernels::real_sigmas * std::sqrt(of);
    };
    Spectrum counts = count_above(1);
    std::vector<float> sizes;
    float typical = 1;
    if (is_over_half(total(counts), total(live_))) {
        const std::size_t step = probes.size() * layout_.channels() / (std::size_t{16} * memory) | 1;
        const auto channels = static_cast<std::size_t>(layout_.channels());
        for (std::size_t p = 0, c = 0; p < probes.size(); ++p, c -= channels) {
            for (; c < channels; c += step) {
                if (roots_[p][c] > 0) sizes.push_back(std::abs(probes[p][c]));
            }
        }
        // What is loud will be limited, and is no part of the noise.
        for (int round = 0; round < 2; ++round) {
            const float loud = kernels::real_sigmas * std::sqrt(variance_by_median(sizes));
            std::erase_if(sizes, [&](float size) { return size > loud; });
        }
        typical = std::max(variance_by_median(sizes), 1.0F);
        counts = count_above(typical);
    }
    variances.fill(typical);
    for (int c = 0; c < layout_.channels(); ++c) {
        if (!is_over_half(counts[c], live_[c])) continue;
        sizes.clear();
        for (std::size_t p = 0; p < probes.size(); ++p) {
            if (roots_[p][c] > 0) sizes.push_back(std::abs(probes[p][c]));
        }
        variances[c] = variance_by_median(sizes);
    }
    return typical;
}

/// If the probes vary along `direction` by more than `least` times the noise, takes it out of them and adds it to the
/// model. `whitening` is what the levels of the coarse channels were multiplied by.
bool NoiseLearner::take_out(Probes& probes, const Spectrum& direction, const Spectrum& whitening, float noise,
                            float least) {
    std::array<float, memory> amplitudes{};
    kernels::cpu::project_probes(probes.left, direction, amplitudes.data());
    std::array<float, memory> sizes{};
    std::ranges::transform(amplitudes, sizes.begin(), [](float amplitude) { return std::abs(amplitude); });
    const float loudness = variance_by_median(std::span(sizes).first(probes.left.size())) / noise;
    if (loudness <= least) return false;
    kernels::cpu::subtract_direction(probes.left, direction, amplitudes.data(), probes.norms.data());
    auto& [probe, shape] = model_.loud[model_.spectra++];
    for (int c = 0; c < layout_.channels(); ++c) {
        const float factor = whitening[c];
        probe[c] = direction[c] * factor;
        shape[c] = factor > 0 ? direction[c] / factor * (1 - 1 / loudness) : 0;
    }
    removed_ += loudness - 1;
    return true;
}

void NoiseLearner::learn() {
    const std::size_t count = levels_.size();
    const int channels = layout_.channels();
    Spectrum variances;
    const float roughness = find_variances(excesses_, variances);
    if (!cleans_) {
        model_.variance = roughness;
        return;
    }
    // Narrow outliers are left out, and the channels are weighed as the last model had it.
    Spectrum limits{};
    Spectrum weighing{};
    for (int c = 0; c < channels; ++c) {
        model_.scale[c] = 1 / std::sqrt(variances[c]);
        limits[c] = layout_.tells_narrow() ? kernels::loud_sigmas / model_.scale[c] : kernels::missing_value;
        weighing[c] = std::sqrt(model_.weight[c]);
    }
    thread_local Aligned<Spectrum> scratch(memory);
    Probes probes{std::span(scratch).first(count)};
    const int clipped =
        kernels::cpu::clip_probes(levels_, excesses_.data(), limits, weighing, scratch.data(), probes.norms.data());
    Spectrum whitening = kernels::cpu::sum_probes(roots_);
    for (int c = 0; c < length; ++c) whitening[c] *= weighing[c] / static_cast<float>(count);
    clipped_share_ = static_cast<float>(clipped) / static_cast<float>(count * channels);

    // One place is kept for the flat spectrum, which is known beforehand, and so shows while it is far fainter.
    const float noise = layout_.tells_narrow() ? std::min(roughness, model_.variance * real_excess(count)) : 1;
    const float edge = square(1 + std::sqrt(static_cast<float>(channels) / static_cast<float>(count)));
    model_.spectra = 0;
    removed_ = 0;
    std::size_t found = 0;
    for (; channels >= kernels::most_slices && found + 1 < kernels::most_spectra && 4 * found < count; ++found) {
        if (directions_.size() == found) directions_.push_back(probes.left[added_ % count]);
        if (!probes.approach_loudest(std::span(directions_).first(found), directions_[found]) ||
            !take_out(probes, directions_[found], whitening, noise, edge_margin * edge)) {
            break;
        }
    }
    directions_.resize(found);
    if (Spectrum flat = whitening; channels >= kernels::most_slices && orthonormalise(flat, directions_)) {
        take_out(probes, flat, whitening, noise, edge_margin * real_excess(count));
    }

    if (model_.spectra > 0) {
        for (float& factor : weighing) factor = factor > 0 ? 1 / factor : 0;
        kernels::cpu::scale_probes(probes.left, weighing);
    }
    model_.variance = find_variances(model_.spectra > 0 ? probes.left : std::span(levels_), variances);
    for (int c = 0; c < channels; ++c) model_.weight[c] = std::min(model_.variance / variances[c], 1.0F);
}

bool NoiseLearner::update(std::int64_t probed) {
    const bool on_time = std::exchange(quarter_, probed / (memory / 4)) != probed / (memory / 4) && fresh_ > 0;
    const bool due = added_ > memory ? on_time : fresh_ >= std::max<std::size_t>(levels_.size() / 4, tile_samples);
    if (due) {
        fresh_ = 0;
        learn();
    }
    return !std::exchange(updated_, true) || due;
}

void NoiseLearner::add_to(NoiseRecord& sums) const {
    sums.spectra += static_cast<float>(model_.spectra);
    sums.removed += removed_;
    sums.variance += model_.variance;
    sums.clipped_share += clipped_share_;
}

}  // namespace hd
