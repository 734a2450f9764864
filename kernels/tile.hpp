#pragma once

#include <array>
#include <cmath>
#include <cstring>

#include "kernels/rows.hpp"

namespace hd::kernels {

/// Cleaning works on tiles of this many samples, which is also the widest pulse that a level of the pyramid measures.
inline constexpr int tile_bits = 3;
inline constexpr int tile_samples = 1 << tile_bits;

/// A tile as it is stored in rows.
struct alignas(16) Counts : std::array<std::int16_t, tile_samples> {};

/// `at` is aligned to 16 bytes, as `T` is.
template <class T>
HD_BOTH T load_aligned(const void* at) {
#ifdef __CUDA_ARCH__
    return *static_cast<const T*>(at);
#else
    T value;  // written next
    std::memcpy(&value, at, sizeof value);
    return value;
#endif
}

template <class T>
HD_BOTH void store_aligned(void* at, const T& value) {
#ifdef __CUDA_ARCH__
    *static_cast<T*>(at) = value;
#else
    std::memcpy(at, &value, sizeof value);
#endif
}

HD_BOTH Counts counts_at(const std::int16_t* at) { return load_aligned<Counts>(at); }

/// The values of one tile. It is one vector on a CPU, and a thread's registers on a GPU.
struct alignas(16) Tile {
    std::array<float, tile_samples> values;

    /// The tile of `value(i)`.
    template <class Value>
    static HD_BOTH Tile of(Value value) {
        Tile tile;  // written next
        HD_LANES
        for (int i = 0; i < tile_samples; ++i) tile.values[i] = value(i);
        return tile;
    }
    static HD_BOTH Tile all(float value) {
        return of([=](int) { return value; });
    }
    static HD_BOTH Tile load(const float* at) { return load_aligned<Tile>(at); }
    static HD_BOTH Tile load(const std::int16_t* at) {
        const Counts counts = counts_at(at);
        return of([&](int i) { return static_cast<float>(counts[i]); });
    }
    HD_BOTH void store(float* at) const { store_aligned(at, *this); }
    /// Rounds and saturates.
    HD_BOTH void store(std::int16_t* at) const {
        Counts counts;  // written next
        HD_LANES
        for (int i = 0; i < tile_samples; ++i) counts[i] = static_cast<std::int16_t>(to_count(values[i]));
        store_aligned(at, counts);
    }

    HD_BOTH float operator[](int i) const { return values[i]; }
    /// In the same order on every device.
    [[nodiscard]] HD_BOTH float sum() const {
        const auto& v = values;
        return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
    }
};

HD_BOTH Tile operator+(const Tile& a, const Tile& b) {
    return Tile::of([&](int i) { return a[i] + b[i]; });
}
HD_BOTH Tile operator-(const Tile& a, const Tile& b) {
    return Tile::of([&](int i) { return a[i] - b[i]; });
}
HD_BOTH Tile operator*(const Tile& a, const Tile& b) {
    return Tile::of([&](int i) { return a[i] * b[i]; });
}
HD_BOTH Tile operator*(const Tile& a, float b) {
    return Tile::of([&](int i) { return a[i] * b; });
}
HD_BOTH Tile lesser(const Tile& a, const Tile& b) {
    return Tile::of([&](int i) { return lesser(a[i], b[i]); });
}
HD_BOTH Tile greater(const Tile& a, const Tile& b) {
    return Tile::of([&](int i) { return greater(a[i], b[i]); });
}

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
