// A window's noise is measured on a few short pieces spread over it. Each piece has its own mean, which keeps red noise
// out of the variance, and a piece whose variance is far from the others', as with interference, is left out.

#include "pipeline/input/inject/noise_map.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/input/inject/packed.hpp"
#include "pipeline/input/simulate/noise.hpp"

namespace hd::inject {
namespace {

constexpr int pieces = 8;
constexpr std::int64_t piece_samples = 64;
constexpr std::int64_t least_present = 16;
/// The variances of pure noise in pieces of 64 are within this factor of their median.
constexpr double variance_reach = 2.2;
constexpr std::size_t windows_kept = 32;

struct Tally {
    std::array<double, pieces> variances{};
    int measured = 0;
    std::array<int, ColumnNoise::levels> counts{};

    [[nodiscard]] double sigma() {
        const auto all = std::span(variances).first(measured);
        if (all.empty()) return 0;
        std::ranges::sort(all);
        const double median = all[(all.size() - 1) / 2];
        double sum = 0;
        int used = 0;
        for (const double variance : all) {
            if (variance * variance_reach < median || variance > median * variance_reach) continue;
            sum += variance;
            ++used;
        }
        return std::sqrt(sum / used);
    }
};

void add_variances(const Packed& piece, std::span<const std::int64_t> present, std::span<Tally> tallies) {
    const auto n = static_cast<double>(present.size());
    for (int column = 0; column < std::ssize(tallies); ++column) {
        const double origin = piece.intensity(present.front(), column);
        double sum = 0, squares = 0;
        for (const std::int64_t t : present) {
            const double value = piece.intensity(t, column) - origin;
            sum += value;
            squares += value * value;
        }
        const double variance = (squares - sum * sum / n) / (n - 1);
        Tally& tally = tallies[column];
        if (variance > 0 && std::isfinite(variance)) tally.variances[tally.measured++] = variance;
    }
}

void add_counts(const Packed& piece, std::span<const std::int64_t> present, std::span<Tally> tallies) {
    for (const std::int64_t t : present) {
        for (int column = 0; column < std::ssize(tallies); ++column) {
            if (piece.scale(t, column) != 0) ++tallies[column].counts[piece.flip_sign(piece.code(t, column))];
        }
    }
}

std::vector<Tally> tally_window(const Source& source, std::int64_t first, std::int64_t samples) {
    const Packing& packing = source.packing();
    const int channels = source.header().channels();
    std::vector<Tally> tallies(static_cast<std::size_t>(packing.summed) * channels);
    std::vector<std::byte> data(packing.bytes(piece_samples, channels));
    const std::int64_t step = std::max(samples / pieces / 8 * 8, piece_samples);
    for (std::int64_t i = 0; i < pieces && i * step < samples; ++i) {
        const std::int64_t start = first + i * step;
        const std::int64_t count = std::min(piece_samples, samples - i * step);
        source.read(start, count, data.data());
        const Packed piece(source, start, count, data.data());
        std::vector<std::int64_t> present;
        for (std::int64_t t = start; t < start + count; ++t) {
            if (!piece.lost(t)) present.push_back(t);
        }
        if (std::ssize(present) < least_present) continue;
        (packing.bits <= coarse_bits ? add_counts : add_variances)(piece, present, tallies);
    }
    return tallies;
}

/// The thresholds are those that give Gaussian noise the shares that the levels have.
ColumnNoise coarse_noise(const Tally& tally) {
    std::array<int, ColumnNoise::levels + 1> under{};
    for (int level = 0; level < ColumnNoise::levels; ++level) under[level + 1] = under[level] + tally.counts[level];
    ColumnNoise noise;
    for (int level = 1; level <= ColumnNoise::levels; ++level) {
        noise.below[level] = under.back() > 0 ? static_cast<float>(under[level]) / static_cast<float>(under.back()) : 1;
    }
    for (int level = 0; level < ColumnNoise::levels; ++level)
        noise.threshold[level] = normal_quantile(noise.below[level]);
    return noise;
}

std::vector<ColumnNoise> measure(const Source& source, std::int64_t first, std::int64_t samples) {
    std::vector<Tally> tallies = tally_window(source, first, samples);
    std::vector<ColumnNoise> columns(tallies.size());
    if (source.packing().bits <= coarse_bits) {
        std::ranges::transform(tallies, columns.begin(), coarse_noise);
        return columns;
    }
    // Two products share the pulse in proportion to their noise, as an unpolarised one would.
    const std::size_t channels = source.header().channels();
    const bool two = source.packing().summed == 2;
    for (std::size_t c = 0; c < channels; ++c) {
        const double one = tallies[c].sigma();
        const double other = two ? tallies[channels + c].sigma() : 0;
        if (one + other == 0) continue;
        const double share = std::hypot(one, other) / (one + other);
        columns[c].intensity = static_cast<float>(share * one);
        if (two) columns[channels + c].intensity = static_cast<float>(share * other);
    }
    return columns;
}

}  // namespace

NoiseMap::NoiseMap(const Source& source)
    : source_(source),
      window_samples_(std::max<std::int64_t>(std::llround(1 / source.header().tsamp) / 8 * 8, pieces * piece_samples)) {
}

std::shared_ptr<const std::vector<ColumnNoise>> NoiseMap::window(std::int64_t number) const {
    std::shared_ptr<Entry> entry;
    {
        const std::scoped_lock lock(mutex_);
        auto& slot = entries_[number];
        if (!slot) slot = std::make_shared<Entry>();
        entry = slot;
        if (entries_.size() > windows_kept) {
            const auto oldest = entries_.begin();
            entries_.erase(oldest->first == number ? std::prev(entries_.end()) : oldest);
        }
    }
    std::call_once(entry->measured, [&] {
        // The last window reaches back, to be as long as the others.
        const std::int64_t total = source_.header().samples;
        const std::int64_t first =
            std::clamp<std::int64_t>((total - window_samples_) / 8 * 8, 0, number * window_samples_);
        entry->columns = measure(source_, first, std::min(window_samples_, total - first));
    });
    return {entry, &entry->columns};
}

}  // namespace hd::inject
