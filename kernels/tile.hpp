#pragma once

#include <array>
#include <cmath>
#include <type_traits>

#include "kernels/rows.hpp"

namespace hd::kernels {

// The values of one tile are one vector on a CPU, and a thread's registers on a GPU. Both give the same results.
#ifdef __CUDACC__

template <class T>
struct alignas(16) Lanes : std::array<T, tile_samples> {
    template <class Value>
    static HD_BOTH Lanes of(Value value) {
        Lanes lanes;  // written next
        HD_UNROLL
        for (int i = 0; i < tile_samples; ++i) lanes[i] = static_cast<T>(value(i));
        return lanes;
    }
};
using Tile = Lanes<float>;
using Counts = Lanes<std::int16_t>;

// clang-format off
HD_BOTH Tile operator+(const Tile& a, const Tile& b) { return Tile::of([&](int i) { return a[i] + b[i]; }); }
HD_BOTH Tile operator-(const Tile& a, const Tile& b) { return Tile::of([&](int i) { return a[i] - b[i]; }); }
HD_BOTH Tile operator*(const Tile& a, const Tile& b) { return Tile::of([&](int i) { return a[i] * b[i]; }); }
HD_BOTH Tile operator/(const Tile& a, const Tile& b) { return Tile::of([&](int i) { return a[i] / b[i]; }); }
HD_BOTH Tile operator*(const Tile& a, float b) { return Tile::of([&](int i) { return a[i] * b; }); }
HD_BOTH Tile if_above(const Tile& a, const Tile& b, const Tile& yes, const Tile& no) { return Tile::of([&](int i) { return a[i] > b[i] ? yes[i] : no[i]; }); }
template <int Step>
HD_BOTH Tile swapped(const Tile& a) { return Tile::of([&](int i) { return a[i ^ Step]; }); }
HD_BOTH Tile to_tile(const Counts& a) { return Tile::of([&](int i) { return a[i]; }); }
HD_BOTH Counts whole_counts(const Tile& a) { return Counts::of([&](int i) { return static_cast<int>(a[i]); }); }
HD_BOTH Tile all(float value) { return Tile::of([=](int) { return value; }); }
// `at` is aligned to 16 bytes.
HD_BOTH Tile load_tile(const float* at) { return *reinterpret_cast<const Tile*>(at); }
HD_BOTH Counts load_counts(const std::int16_t* at) { return *reinterpret_cast<const Counts*>(at); }
HD_BOTH void store_tile(float* at, const Tile& tile) { *reinterpret_cast<Tile*>(at) = tile; }
HD_BOTH void store_counts(std::int16_t* at, const Counts& counts) { *reinterpret_cast<Counts*>(at) = counts; }
// clang-format on

#else

using Tile = float __attribute__((vector_size(4 * tile_samples)));
using Counts = std::int16_t __attribute__((vector_size(2 * tile_samples)));
using WideCounts = std::int32_t __attribute__((vector_size(4 * tile_samples)));

HD_BOTH Tile all(float value) {
    const Tile first{value};
    return __builtin_shufflevector(first, first, 0, 0, 0, 0, 0, 0, 0, 0);
}
HD_BOTH Tile if_above(const Tile& a, const Tile& b, const Tile& yes, const Tile& no) { return a > b ? yes : no; }
/// Value i is a[i ^ Step].
template <int Step>
HD_BOTH Tile swapped(const Tile& a) {
    return __builtin_shufflevector(a, a, Step, 1 ^ Step, 2 ^ Step, 3 ^ Step, 4 ^ Step, 5 ^ Step, 6 ^ Step, 7 ^ Step);
}
HD_BOTH Tile to_tile(const Counts& a) {
    return __builtin_convertvector((WideCounts{a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]}), Tile);
}
/// The values must be whole, and fit.
HD_BOTH Counts whole_counts(const Tile& a) {
    return __builtin_convertvector(__builtin_convertvector(a, WideCounts), Counts);
}
// With memcpy, GCC would take counts through integer registers.
using StoredTile = float __attribute__((vector_size(sizeof(Tile)), aligned(alignof(float)), may_alias));
using StoredCounts =
    std::int16_t __attribute__((vector_size(sizeof(Counts)), aligned(alignof(std::int16_t)), may_alias));

HD_BOTH Tile load_tile(const float* at) { return *reinterpret_cast<const StoredTile*>(at); }
HD_BOTH Counts load_counts(const std::int16_t* at) { return *reinterpret_cast<const StoredCounts*>(at); }
HD_BOTH void store_tile(float* at, const Tile& tile) { *reinterpret_cast<StoredTile*>(at) = tile; }
HD_BOTH void store_counts(std::int16_t* at, const Counts& counts) { *reinterpret_cast<StoredCounts*>(at) = counts; }

#endif

/// The tile of `value(i)`.
template <class Value>
HD_BOTH Tile tile_of(Value value) {
    return Tile{value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)};
}
HD_BOTH float if_above(float a, float b, float yes, float no) { return a > b ? yes : no; }
/// all(value), or a plain float.
template <class T>
HD_BOTH T filled_with(float value) {
    if constexpr (std::is_same_v<T, float>) {
        return value;
    } else {
        return all(value);
    }
}
HD_BOTH Tile lesser(const Tile& a, const Tile& b) { return if_above(a, b, b, a); }
HD_BOTH Tile greater(const Tile& a, const Tile& b) { return if_above(b, a, b, a); }
HD_BOTH Tile root(const Tile& a) {
    return tile_of([&](int i) HD_INLINE { return std::sqrt(a[i]); });
}

/// Each value becomes the sum of its aligned run of `Size`.
template <int Size>
HD_BOTH Tile sums_of(const Tile& a) {
    if constexpr (Size == 1) {
        return a;
    } else {
        const Tile halves = sums_of<Size / 2>(a);
        return halves + swapped<Size / 2>(halves);
    }
}
HD_BOTH float sum_of(const Tile& a) { return sums_of<tile_samples>(a)[0]; }
HD_BOTH float highest_of(const Tile& a) {
    const Tile halves = greater(a, swapped<4>(a));
    const Tile quarters = greater(halves, swapped<2>(halves));
    return greater(quarters, swapped<1>(quarters))[0];
}

HD_BOTH Tile load_tile(const std::int16_t* at) { return to_tile(load_counts(at)); }
/// As to_count() rounds. The values must fit.
HD_BOTH Counts rounded(const Tile& tile) { return whole_counts(tile + all(rounder) - all(rounder)); }
HD_BOTH void store_tile(std::int16_t* at, const Tile& tile) { store_counts(at, rounded(tile)); }

/// Floyd's network of 25 exchanges.
template <class T>
HD_BOTH void sort_nine(std::array<T, 9>& v) {
    const auto order = [&](int a, int b) HD_INLINE {
        const T low = lesser(v[a], v[b]);
        v[b] = greater(v[a], v[b]);
        v[a] = low;
    };
    // clang-format off
    order(0, 1); order(3, 4); order(6, 7); order(1, 2); order(4, 5); order(7, 8); order(0, 1); order(3, 4); order(6, 7);
    order(0, 3); order(3, 6); order(0, 3); order(1, 4); order(4, 7); order(1, 4); order(2, 5); order(5, 8); order(2, 5);
    order(1, 3); order(5, 7); order(2, 6); order(4, 6); order(2, 4); order(2, 3); order(5, 6);
    // clang-format on
}

}  // namespace hd::kernels
