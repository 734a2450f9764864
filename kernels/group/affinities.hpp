#pragma once

// What t-SNE takes from the points: their sparse affinities, and the two directions along which they vary most.

#include <array>

#include "kernels/group/checks.hpp"
#include "kernels/group/table.hpp"

namespace hd::group {

struct alignas(8) Edge {
    Index to;
    float weight;
};

/// Symmetric; the weights sum to 1.
template <class Executor>
struct Affinities {
    Array<Executor, Index> firsts;  ///< [point + 1]
    Array<Executor, Edge> edges;
};

/// A Gaussian over one point's neighbours: weight(d) for the squared distance d.
struct Bell {
    float nearest;
    float spread;
    float sharpness = 1;
    float sum = 1;

    [[nodiscard]] HD_BOTH float exponent(Key key) const {
        return (Neighbours::distance(key) - nearest) / spread * sharpness;
    }
    [[nodiscard]] HD_BOTH float weight(Key key) const { return std::exp(-exponent(key)) / sum; }

    /// Bisects for the sharpness that gives this entropy. Neighbours at equal distances may keep it higher.
    HD_BOTH static Bell fit(const Key* heap, int k, float entropy) {
        const float farthest = Neighbours::distance(heap[0]);
        float nearest = farthest;
        for (int j = 1; j < k; ++j) nearest = std::min(nearest, Neighbours::distance(heap[j]));
        Bell bell{nearest, farthest > nearest ? farthest - nearest : 1};
        Range<float> octaves{-20, 100};
        for (int step = 0; step < 24; ++step) {
            const float octave = step == 0 ? 3 : (octaves.low + octaves.high) / 2;
            bell.sharpness = std::exp2(octave);
            bell.sum = 0;
            float energy = 0;
            for (int j = 0; j < k; ++j) {
                const float exponent = bell.exponent(heap[j]);
                const float weight = exponent < 60 ? std::exp(-exponent) : 0;
                bell.sum += weight;
                energy += weight * exponent;
            }
            const float excess = std::log(bell.sum) + energy / bell.sum - entropy;
            if (std::abs(excess) < 1e-4F) break;
            (excess > 0 ? octaves.low : octaves.high) = octave;
        }
        return bell;
    }
};

/// Lists each point's 3 * perplexity nearest neighbours in both directions, sorts the list, and merges mutual pairs.
template <class Executor>
Affinities<Executor> find_affinities(Executor& exec, Rows points, double wanted_perplexity) {
    const Index count = points.count;
    const double perplexity = std::max(1.0, std::min(wanted_perplexity, (count - 1) / 3.0));
    const int k = std::min(count - 1, static_cast<int>(std::lround(3 * perplexity)));
    check_count(static_cast<std::size_t>(count) * k, "pairs of neighbours (three times the perplexity for each point)");
    const Index half = count * k;
    const Index listed = 2 * half;
    const auto pair_store = exec.template array<Key>(listed);
    const auto weight_store = exec.template array<Index>(listed);
    Key* pairs = pair_store.get();        // from, to
    Index* weights = weight_store.get();  // the bits of floats
    find_neighbours(exec, points, k, pairs);
    const auto entropy = static_cast<float>(std::log(perplexity));
    exec.each(count, [=] HD_LAMBDA(Index i) {
        const Index first = i * k;
        const Bell bell = Bell::fit(pairs + first, k, entropy);
        for (Index e = first; e < first + k; ++e) {
            // Weights too small to matter would slow a CPU down with subnormal numbers.
            const float weight = std::max(bell.weight(pairs[e]), 1e-12F) / (2 * static_cast<float>(count));
            const Key other = static_cast<std::uint32_t>(pairs[e]);
            weights[e] = weights[half + e] = std::bit_cast<Index>(weight);
            pairs[e] = static_cast<Key>(i) << 32U | other;
            pairs[half + e] = other << 32U | static_cast<Key>(i);
        }
    });
    exec.sort(pairs, weights, listed);

    const auto place_store = exec.template array<Index>(listed + std::size_t{1});
    Index* places = place_store.get();
    exec.each(listed + 1, [=] HD_LAMBDA(Index e) { places[e] = e < listed && (e == 0 || pairs[e] != pairs[e - 1]); });
    exec.scan(places, listed + 1);
    Affinities<Executor> affinities{exec.template array<Index>(count + 1),
                                    exec.template array<Edge>(fetch(exec, places + listed, 1).front())};
    Index* firsts = affinities.firsts.get();
    Edge* edges = affinities.edges.get();
    exec.each(listed, [=] HD_LAMBDA(Index e) {
        if (e == 0) firsts[count] = places[listed];
        if (places[e] == places[e + 1]) return;
        if (e == 0 || pairs[e] >> 32U != pairs[e - 1] >> 32U) firsts[pairs[e] >> 32U] = places[e];
        const float returned = e + 1 < listed && pairs[e + 1] == pairs[e] ? std::bit_cast<float>(weights[e + 1]) : 0;
        edges[places[e]] = {static_cast<Index>(pairs[e]), std::bit_cast<float>(weights[e]) + returned};
    });
    return affinities;
}

/// For each column of a sample: its mean, and its share in the first two principal components. Found by power
/// iteration, and scaled so that the first component has unit variance.
inline std::vector<std::array<double, 3>> principal_axes(const std::vector<float>& sample, std::size_t dimensions) {
    const std::size_t rows = sample.size() / dimensions;
    std::vector<std::array<double, 3>> axes(dimensions);
    for (std::size_t j = 0; j < sample.size(); ++j) axes[j % dimensions][0] += sample[j];
    for (auto& axis : axes) axis[0] /= static_cast<double>(rows);
    const auto dot = [](const auto& a, const auto& b) {
        return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    std::vector<double> first(dimensions, 0.0);
    std::vector<double> row(dimensions);
    double deviation = 0;
    for (const int component : {1, 2}) {
        std::vector<double> axis(dimensions);
        for (std::size_t d = 0; d < dimensions; ++d) axis[d] = random_share(component, d) - 0.5;
        for (int round = 0; round < 30; ++round) {
            std::vector<double> next(dimensions, 0.0);
            for (std::size_t i = 0; i < rows; ++i) {
                for (std::size_t d = 0; d < dimensions; ++d) row[d] = sample[i * dimensions + d] - axes[d][0];
                const double along = dot(row, axis);
                for (std::size_t d = 0; d < dimensions; ++d) next[d] += along * row[d];
            }
            const double shared = dot(next, first);
            for (std::size_t d = 0; d < dimensions; ++d) next[d] -= shared * first[d];
            const double length = std::sqrt(dot(next, next));
            for (std::size_t d = 0; d < dimensions; ++d) axis[d] = length > 0 ? next[d] / length : 0;
            if (component == 1) deviation = std::sqrt(length / static_cast<double>(rows));
        }
        for (std::size_t d = 0; d < dimensions; ++d) axes[d][component] = deviation > 0 ? axis[d] / deviation : 0;
        first = axis;
    }
    return axes;
}

}  // namespace hd::group
