#include "kernels/cpu/series.hpp"

#include <bit>

#include "kernels/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/series.cpp"
#include <hwy/foreach_target.h>
// It must follow that.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr std::size_t lanes = hn::MaxLanes(floats);

/// Calls take(first, n) for each vector of `count` values, of which it holds n.
template <class Take>
HWY_INLINE void each_vector(std::size_t count, Take take) {
    std::size_t first = 0;
    for (; first + lanes <= count; first += lanes) take(first, lanes);
    if (first < count) take(first, count - first);
}

HWY_INLINE Vector load(const float* from, std::size_t n, float otherwise = 0) {
    return n == lanes ? hn::LoadU(floats, from) : hn::LoadNOr(hn::Set(floats, otherwise), floats, from, n);
}

HWY_INLINE void store(Vector values, float* to, std::size_t n) {
    n == lanes ? hn::StoreU(values, floats, to) : hn::StoreN(values, floats, to, n);
}

/// Raises a bound, bit by bit, until just half of the values are below it. Counting has no branches to mispredict.
float median(std::span<const float> values) {
    if (values.empty()) return 0;
    constexpr std::uint32_t sign = 1U << 31;
    const auto float_of = [](std::uint32_t key) { return std::bit_cast<float>(key >= sign ? key - sign : ~key); };
    const std::size_t half = values.size() / 2;
    std::uint32_t key = 0;  // keys are in the order of their floats
    std::size_t below = 0;
    for (std::uint32_t bit = sign; bit > 0 && below < half; bit /= 2) {
        const Vector bound = hn::Set(floats, float_of(key + bit));
        std::size_t count = 0;
        each_vector(values.size(), [&](std::size_t i, std::size_t n) HD_INLINE {
            count += hn::CountTrue(floats, hn::Lt(load(&values[i], n, HUGE_VALF), bound));
        });
        key += count <= half ? bit : 0;
        below = count <= half ? count : below;
    }
    const Vector bound = hn::Set(floats, key > 0 ? float_of(key) : -HUGE_VALF);
    Vector lower = hn::Set(floats, -HUGE_VALF);
    Vector upper = hn::Set(floats, HUGE_VALF);
    each_vector(values.size(), [&](std::size_t i, std::size_t n) HD_INLINE {
        const Vector some = load(&values[i], n, HUGE_VALF);
        lower = hn::IfThenElse(hn::Lt(some, bound), hn::Max(lower, some), lower);
        upper = hn::IfThenElse(hn::Ge(some, bound), hn::Min(upper, some), upper);
    });
    const float middle = hn::ReduceMin(floats, upper);
    return values.size() % 2 == 1 || below < half ? middle : (middle + hn::ReduceMax(floats, lower)) / 2;
}

Run best_run(std::span<const float> sums, const float* noises, float floor, int least, int most) {
    const auto merits = [&](int size, std::size_t i, std::size_t n) HD_INLINE {
        const Vector sum = hn::Sub(load(&sums[i + size], n, -HUGE_VALF), load(&sums[i], n));
        const Vector noise = hn::Sub(load(noises + i + size, n), load(noises + i, n));
        return hn::Div(hn::Mul(sum, hn::Abs(sum)), hn::Max(noise, hn::Set(floats, floor)));
    };
    Run best{.merit = -HUGE_VALF};
    for (int size = least; size <= most; ++size) {
        Vector highest = hn::Set(floats, -HUGE_VALF);
        each_vector(sums.size() - size,
                    [&](std::size_t i, std::size_t n) HD_INLINE { highest = hn::Max(highest, merits(size, i, n)); });
        if (const float merit = hn::ReduceMax(floats, highest); merit > best.merit) best = {0, size, merit};
    }
    if (best.size == 0) return {};
    for (std::size_t i = 0, count = sums.size() - best.size; i < count; i += lanes) {
        const Vector some = merits(best.size, i, lesser(lanes, count - i));
        const auto lane = hn::FindFirstTrue(floats, hn::Eq(some, hn::Set(floats, best.merit)));
        if (lane >= 0) return {static_cast<int>(i + lane), best.size, best.merit};
    }
    return best;
}

void add_to(std::span<float> sums, const float* HWY_RESTRICT more) {
    for (float& sum : sums) sum += *more++;
}

float sum_products(std::span<const float> a, const float* b) {
    Tile sums = all(0);
    std::size_t i = 0;
    for (; i + tile_samples <= a.size(); i += tile_samples) sums += load_tile(&a[i]) * load_tile(b + i);
    float total = sum_of(sums);
    for (; i < a.size(); ++i) total += a[i] * b[i];
    return total;
}

Match match(std::span<const float> shape, const float* values, const float* weights) {
    Tile signal = all(0);
    Tile variance = all(0);
    std::size_t i = 0;
    for (; i + tile_samples <= shape.size(); i += tile_samples) {
        const Tile some = load_tile(&shape[i]);
        signal += some * load_tile(values + i);
        variance += some * some * load_tile(weights + i);
    }
    Match total{sum_of(signal), sum_of(variance)};
    for (; i < shape.size(); ++i)
        total = {total.signal + shape[i] * values[i], total.variance + square(shape[i]) * weights[i]};
    return total;
}

void fill_bell(float centre, float sigma, std::span<float> out) {
    const Vector factor = hn::Set(floats, -0.5F / square(sigma));
    const Vector lowest = hn::Set(floats, -40);  // denormals are slow, and the values get squared
    each_vector(out.size(), [&](std::size_t i, std::size_t n) HD_INLINE {
        const Vector offset = hn::Sub(hn::Iota(floats, i), hn::Set(floats, centre - 0.5F));
        store(hn::Exp(floats, hn::Max(hn::Mul(hn::Mul(offset, offset), factor), lowest)), &out[i], n);
    });
}

/// Calls take(sums, first, n) for each vector of boxes.
template <class Take>
HWY_INLINE void each_box(std::span<const float> values, int width, Take take) {
    each_vector(greater<std::ptrdiff_t>(std::ssize(values) - width + 1, 0),
                [&](std::size_t i, std::size_t n) HD_INLINE {
                    Vector sums = hn::Zero(floats);
                    for (int k = 0; k < width; ++k) sums = hn::Add(sums, load(&values[i + k], n));
                    take(sums, i, n);
                });
}

void sum_boxes(std::span<const float> values, int width, float* out) {
    each_box(values, width, [&](Vector sums, std::size_t i, std::size_t n) HD_INLINE { store(sums, out + i, n); });
}

float loudest_box(std::span<const float> values, int width) {
    Vector most = hn::Zero(floats);
    each_box(values, width,
             [&](Vector sums, std::size_t, std::size_t) HD_INLINE { most = hn::Max(most, hn::Abs(sums)); });
    return hn::ReduceMax(floats, most);
}

Extremes find_extremes(std::span<const float> values) {
    Vector least = hn::Zero(floats);
    Vector greatest = least;
    each_vector(values.size(), [&](std::size_t i, std::size_t n) HD_INLINE {
        const Vector some = load(&values[i], n);
        least = hn::IfThenElse(hn::Lt(some, least), some, least);
        greatest = hn::IfThenElse(hn::Gt(some, greatest), some, greatest);
    });
    return {hn::ReduceMin(floats, least), hn::ReduceMax(floats, greatest)};
}

void round_to_bytes(std::span<const float> values, const ByteScale& scale, std::uint8_t* HWY_RESTRICT out) {
    const auto [zero, factor, lowest, blank] = scale;
    for (const float value : values) {
        const float level = bounded((value - zero) * factor + (lowest + 0.5F), static_cast<float>(lowest), 255.0F);
        *out++ = static_cast<std::uint8_t>(std::isnan(level) ? blank : level);
    }
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(median);
HWY_EXPORT(best_run);
HWY_EXPORT(add_to);
HWY_EXPORT(sum_products);
HWY_EXPORT(match);
HWY_EXPORT(fill_bell);
HWY_EXPORT(sum_boxes);
HWY_EXPORT(loudest_box);
HWY_EXPORT(find_extremes);
HWY_EXPORT(round_to_bytes);

float median(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(median)(values); }
Run best_run(std::span<const float> sums, const float* noises, float floor, int least, int most) {
    return HWY_DYNAMIC_DISPATCH(best_run)(sums, noises, floor, least, most);
}
void add_to(std::span<float> sums, const float* more) { HWY_DYNAMIC_DISPATCH(add_to)(sums, more); }
float sum_products(std::span<const float> a, const float* b) { return HWY_DYNAMIC_DISPATCH(sum_products)(a, b); }
Match match(std::span<const float> shape, const float* values, const float* weights) {
    return HWY_DYNAMIC_DISPATCH(match)(shape, values, weights);
}
void fill_bell(float centre, float sigma, std::span<float> out) { HWY_DYNAMIC_DISPATCH(fill_bell)(centre, sigma, out); }
void sum_boxes(std::span<const float> values, int width, float* out) {
    HWY_DYNAMIC_DISPATCH(sum_boxes)(values, width, out);
}
float loudest_box(std::span<const float> values, int width) { return HWY_DYNAMIC_DISPATCH(loudest_box)(values, width); }
Extremes find_extremes(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(find_extremes)(values); }
void round_to_bytes(std::span<const float> values, const ByteScale& scale, std::uint8_t* out) {
    HWY_DYNAMIC_DISPATCH(round_to_bytes)(values, scale, out);
}

}  // namespace hd::kernels::cpu
#endif
