// What the tree and the matched filter share on the GPU: a batch's windows in shared memory (kernels/batches.hpp).
//
// Word i of a window holds its samples i and Batches::words + i. So a term is aligned whatever its shift, a warp loads
// it without conflicts, and one addition sums two samples. These kernels are bound by their integer instructions.
#pragma once

#include "kernels/cuda/octet.cuh"
#include "kernels/tree.hpp"

namespace hd::kernels::gpu {

inline constexpr int block_warps = 8;
inline constexpr int lane_words = Batches::words / warp_size;
/// Times this, a 16-bit value is in both halves of a word.
inline constexpr unsigned both_halves = 0x10001;

/// The kernels that work through batches.
using BatchBlocks = Blocks<block_warps * warp_size, 4>;
static_assert(Batches::most_sums <= BatchBlocks::threads);

/// Where a row is read from, in a circular buffer.
struct Source {
    const void* row;
    int place, capacity;

    template <class T>
    __device__ Source(const RowsOf<T>& rows, int number, int offset)
        : row(rows.row(number)), place(wrapped(rows.origin + offset, rows.capacity)), capacity(rows.capacity) {}

    [[nodiscard]] __device__ __forceinline__ bool wraps() const {
        return place + Batches::words + Batches::window_words > capacity;
    }
    /// The four samples from `i`, a multiple of 4.
    template <bool Wraps, class T = std::int16_t, class Four = uint2>
    [[nodiscard]] __device__ __forceinline__ const Four* four(int i) const {
        int at = place + i;
        while (Wraps && at >= capacity) at -= capacity;
        const auto* samples = static_cast<const T*>(row);
        return reinterpret_cast<const Four*>(Wraps ? samples + at : samples + place + i);
    }
};

struct BatchMemory {
    /// A warp has room for one sum, and a little more, with a gap after every 32 words.
    static constexpr int sum_words = (lane_words + 1) * (warp_size + 4);

    struct Window {
        Source source;
        int row, words;
    };

    alignas(16) std::array<unsigned, Batches::most_windows * Batches::window_words + warp_size> words;
    alignas(16) std::array<std::array<unsigned, sum_words>, block_warps> sums;
    std::array<Window, Batches::most_windows> windows;

    /// A warp copies a window, as far as `samples` of the sums need it. read(i) gives four samples.
    template <class Read>
    __device__ __forceinline__ void fill(int window, int samples, Read read) {
        constexpr int step = 4 * warp_size;
        constexpr int half = Batches::words / step;
        const auto first = static_cast<int>(threadIdx.x % warp_size * 4);
        const int length = windows[window].words;
        const int needed = lesser(samples, int{Batches::samples}) + length - Batches::words;
        std::array<uint2, 2 * half + 1> fours{};
        HD_UNROLL
        for (int k = 0; k <= 2 * half; ++k) {
            if (first + k * step < needed) fours[k] = read(first + k * step);
        }
        HD_UNROLL
        for (int k = 0; k <= half; ++k) {
            if (k == half && first + k * step >= length) break;
            const uint2 low = fours[k];
            const uint2 high = fours[k + half];
            *reinterpret_cast<uint4*>(&words[window * Batches::window_words + first + k * step]) = {
                __byte_perm(low.x, high.x, 0x5410), __byte_perm(low.x, high.x, 0x7632),
                __byte_perm(low.y, high.y, 0x5410), __byte_perm(low.y, high.y, 0x7632)};
        }
    }

    /// The same, straight from its source, of which it keeps the `bits`.
    __device__ __forceinline__ void copy(int window, int samples, unsigned bits = ~0U) {
        const Source source = windows[window].source;
        const auto read = [&](const uint2* at) {
            const uint2 four = __ldg(at);
            return uint2{four.x & bits, four.y & bits};
        };
        if (source.wraps()) return fill(window, samples, [&](int i) { return read(source.four<true>(i)); });
        fill(window, samples, [&](int i) { return read(source.four<false>(i)); });
    }

    /// Likewise from a source of bytes.
    __device__ __forceinline__ void widen(int window, int samples) {
        const Source source = windows[window].source;
        const auto read = [](const unsigned* at) {
            const unsigned four = __ldg(at);
            const unsigned signs = (four >> 7 & 0x01010101) * 0xFF;
            return uint2{__byte_perm(four, signs, 0x5140), __byte_perm(four, signs, 0x7362)};
        };
        if (source.wraps())
            return fill(window, samples, [&](int i) { return read(source.four<true, std::int8_t, unsigned>(i)); });
        fill(window, samples, [&](int i) { return read(source.four<false, std::int8_t, unsigned>(i)); });
    }

    /// `start` plus words first, first + 32 and so on of each term.
    template <int Count>
    [[nodiscard]] __device__ __forceinline__ std::array<unsigned, Count> add(const Batches::Sum& sum, int first,
                                                                             unsigned start) const {
        std::array<unsigned, Count> totals;  // written next
        HD_UNROLL
        for (unsigned& total : totals) total = start;
        HD_UNROLL
        for (int j = 0; j < most_terms; j += 2) {
            if (j > 0 && j >= sum.terms) break;
            const unsigned* one = words.data() + first + sum.at[j];
            const unsigned* other = words.data() + first + sum.at[j + 1];
            if (j + 1 < sum.terms) {
                HD_UNROLL
                for (std::ptrdiff_t k = 0; k < Count; ++k) totals[k] += one[k * warp_size] + other[k * warp_size];
            } else {
                HD_UNROLL
                for (std::ptrdiff_t k = 0; k < Count; ++k) totals[k] += one[k * warp_size];
            }
        }
        return totals;
    }
};

}  // namespace hd::kernels::gpu
