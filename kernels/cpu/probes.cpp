#include "kernels/cpu/probes.hpp"

#ifndef HWY_TARGET_INCLUDE
namespace hd::kernels::cpu {

/// It stands outside the instruction sets, whose lambdas cannot be inlined into shared code.
HD_BOTH Tile median_of_nine(const std::array<Tile, 9>& levels, const std::array<Tile, 9>& live) {
    return median_of_live<Tile>([&](int j) HD_INLINE { return levels[j]; }, [&](int j) HD_INLINE { return live[j]; });
}

}  // namespace hd::kernels::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/probes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, 16> floats;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));
constexpr int length = most_coarse_channels;

/// The sum over the probes of value(vector, probe's number).
template <class Value>
HWY_INLINE Spectrum add_up(std::span<const Spectrum> probes, Value value) {
    std::array<hn::Vec<decltype(floats)>, length / lanes> sums{};
    for (std::size_t p = 0; p < probes.size(); ++p) {
        HD_UNROLL
        for (std::size_t i = 0; i < sums.size(); ++i)
            sums[i] = hn::Add(sums[i], value(hn::LoadU(floats, &probes[p][i * lanes]), p));
    }
    Spectrum total{};
    HD_UNROLL
    for (std::size_t i = 0; i < sums.size(); ++i) hn::StoreU(sums[i], floats, &total[i * lanes]);
    return total;
}

HWY_INLINE float dot(const Spectrum& a, const Spectrum& b) {
    const auto product = [&](int c) HD_INLINE { return load_tile(&a[c]) * load_tile(&b[c]); };
    Tile even = product(0);
    Tile odd = product(tile_samples);
    for (int c = 2 * tile_samples; c < length; c += 2 * tile_samples) {
        even += product(c);
        odd += product(c + tile_samples);
    }
    return sum_of(even + odd);
}

void unpack_probe(const CoarseLayout& layout, const Probing::Value* probe, Spectrum& levels, Spectrum& excesses,
                  Spectrum& roots) {
    std::array<float, length + tile_samples> around{};
    static_assert(length / most_slices <= tile_samples);
    for (int first = 0; layout.tells_narrow() && first < most_slices; first += tile_samples) {
        std::array<const Probing::Value*, tile_samples> near{};
        for (int i = 0; i < tile_samples; ++i) near[i] = probe + first_neighbour(layout, first + i);
        std::array<Tile, 9> near_levels, near_live;  // written next
        for (int j = 0; j < 9; ++j) {
            const auto tile = [&](float Probing::Value::* part) HD_INLINE {
                return Tile{near[0][j].*part, near[1][j].*part, near[2][j].*part, near[3][j].*part,
                            near[4][j].*part, near[5][j].*part, near[6][j].*part, near[7][j].*part};
            };
            near_levels[j] = tile(&Probing::Value::level);
            near_live[j] = tile(&Probing::Value::live);
        }
        const Tile medians = median_of_nine(near_levels, near_live);
        for (int i = 0; i < tile_samples; ++i) store_tile(&around[layout.first_of(first + i)], all(medians[i]));
    }
    const int channels = layout.channels();
    for (int c = 0; c < channels; ++c) {
        const auto [level, live] = probe[c];
        const float root = std::sqrt(live);
        roots[c] = root;
        excesses[c] = root * (level - around[c]);
        levels[c] = level * root;
    }
}

Spectrum count_above(std::span<const Spectrum> probes, float limit) {
    return add_up(probes, [&](auto values, std::size_t) HD_INLINE {
        return hn::IfThenElseZero(hn::Gt(hn::Abs(values), hn::Set(floats, limit)), hn::Set(floats, 1));
    });
}

Spectrum sum_probes(std::span<const Spectrum> probes) {
    return add_up(probes, [](auto values, std::size_t) HD_INLINE { return values; });
}

int clip_probes(std::span<const Spectrum> levels, const Spectrum* excesses, const Spectrum& limits,
                const Spectrum& factors, Spectrum* HWY_RESTRICT out, float* norms) {
    std::array<int, length> clipped{};
    for (std::size_t p = 0; p < levels.size(); ++p) {
        for (int c = 0; c < length; ++c) {
            const bool beyond = std::abs(excesses[p][c]) > limits[c];
            clipped[c] += beyond ? 1 : 0;
            out[p][c] = (levels[p][c] - (beyond ? excesses[p][c] : 0)) * factors[c];
        }
        norms[p] = dot(out[p], out[p]);
    }
    int total = 0;
    for (const int count : clipped) total += count;
    return total;
}

void project_probes(std::span<const Spectrum> probes, const Spectrum& direction, float* HWY_RESTRICT amplitudes) {
    for (const Spectrum& probe : probes) *amplitudes++ = dot(probe, direction);
}

Spectrum correlate_probes(std::span<const Spectrum> probes, const float* weights, const Spectrum& direction) {
    // The products of a few probes at a time, which are still in the cache for the sum.
    std::array<float, 32> factors{};
    Spectrum total{};
    for (std::size_t first = 0; first < probes.size(); first += factors.size()) {
        const auto some = probes.subspan(first, lesser(factors.size(), probes.size() - first));
        for (std::size_t p = 0; p < some.size(); ++p) factors[p] = dot(some[p], direction) * weights[first + p];
        const Spectrum sums = add_up(
            some, [&](auto values, std::size_t p) HD_INLINE { return hn::Mul(values, hn::Set(floats, factors[p])); });
        for (int c = 0; c < length; ++c) total[c] += sums[c];
    }
    return total;
}

void subtract_direction(std::span<Spectrum> probes, const Spectrum& direction, const float* amplitudes, float* norms) {
    const Spectrum own = direction;
    for (Spectrum& probe : probes) {
        const float amplitude = *amplitudes++;
        for (int c = 0; c < length; ++c) probe[c] -= own[c] * amplitude;
        *norms++ = dot(probe, probe);
    }
}

void scale_probes(std::span<Spectrum> probes, const Spectrum& factors) {
    const Spectrum own = factors;
    for (Spectrum& probe : probes) {
        for (int c = 0; c < length; ++c) probe[c] *= own[c];
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(unpack_probe);
HWY_EXPORT(count_above);
HWY_EXPORT(sum_probes);
HWY_EXPORT(clip_probes);
HWY_EXPORT(project_probes);
HWY_EXPORT(correlate_probes);
HWY_EXPORT(subtract_direction);
HWY_EXPORT(scale_probes);

void unpack_probe(const CoarseLayout& layout, const Probing::Value* probe, Spectrum& levels, Spectrum& excesses,
                  Spectrum& roots) {
    HWY_DYNAMIC_DISPATCH(unpack_probe)(layout, probe, levels, excesses, roots);
}
Spectrum count_above(std::span<const Spectrum> probes, float limit) {
    return HWY_DYNAMIC_DISPATCH(count_above)(probes, limit);
}
Spectrum sum_probes(std::span<const Spectrum> probes) { return HWY_DYNAMIC_DISPATCH(sum_probes)(probes); }
int clip_probes(std::span<const Spectrum> levels, const Spectrum* excesses, const Spectrum& limits,
                const Spectrum& factors, Spectrum* out, float* norms) {
    return HWY_DYNAMIC_DISPATCH(clip_probes)(levels, excesses, limits, factors, out, norms);
}
void project_probes(std::span<const Spectrum> probes, const Spectrum& direction, float* amplitudes) {
    HWY_DYNAMIC_DISPATCH(project_probes)(probes, direction, amplitudes);
}
Spectrum correlate_probes(std::span<const Spectrum> probes, const float* weights, const Spectrum& direction) {
    return HWY_DYNAMIC_DISPATCH(correlate_probes)(probes, weights, direction);
}
void subtract_direction(std::span<Spectrum> probes, const Spectrum& direction, const float* amplitudes, float* norms) {
    HWY_DYNAMIC_DISPATCH(subtract_direction)(probes, direction, amplitudes, norms);
}
void scale_probes(std::span<Spectrum> probes, const Spectrum& factors) {
    HWY_DYNAMIC_DISPATCH(scale_probes)(probes, factors);
}

}  // namespace hd::kernels::cpu
#endif
