// What the tree and the matched filter share on the GPU: a batch's windows in shared memory (kernels/batches.hpp).
//
// Word i of a window holds its samples i and Batches::words + i. So a term is aligned whatever its shift, a warp loads
// it without conflicts, and one addition sums two samples. The low half is kept plus 2^15, which makes the word a plain
// linear sum of the two: no carry is lost as long as each total fits.
#pragma once

#include "kernels/cuda/octet.cuh"
#include "kernels/tree.hpp"

namespace hd::kernels::gpu {

inline constexpr int block_warps = 8;
inline constexpr int lane_words = Batches::words / warp_size;
inline constexpr unsigned half_bias = 0x8000;

/// The kernels that work through batches.
using BatchBlocks = Blocks<block_warps * warp_size, 4>;
static_assert(Batches::most_sums <= BatchBlocks::threads);

/// Where a row is read from, in a circular buffer.
struct Source {
    const std::int16_t* row;
    int place, capacity;

    __device__ Source(const Rows& rows, int number, int offset)
        : row(rows.row(number)), place(wrapped(rows.origin + offset, rows.capacity)), capacity(rows.capacity) {}

    /// Of sample `i`, a multiple of 8.
    [[nodiscard]] __device__ __forceinline__ const uint4* octet(int i) const {
        int at = place + i;
        while (at >= capacity) at -= capacity;
        return reinterpret_cast<const uint4*>(row + at);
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

    /// Copies the first `count` windows, as far as `samples` of the sums need them. read(window, i) gives an octet.
    template <class Read>
    __device__ __forceinline__ void fill(int count, int samples, Read read) {
        constexpr int octets = Batches::window_words / 8;
        __syncthreads();
#pragma unroll 1
        for (auto item = static_cast<int>(threadIdx.x); item < count * octets; item += BatchBlocks::threads) {
            const int window = item / octets;
            const int i = item % octets * 8;
            if (i >= windows[window].words) continue;
            const int needed = samples + windows[window].words - Batches::words;
            const uint4 low = i < needed ? read(window, i) : uint4{};
            const uint4 high = i + Batches::words < needed ? read(window, i + Batches::words) : uint4{};
            // Half of the threads store their later words first, which keeps neighbours out of each other's banks.
            const int turned = item / 4 % 2;
            auto* to = reinterpret_cast<uint4*>(&words[8 * item]);
            const auto store_four = [&](int half) {
                const uint4 from =
                    half == 0 ? uint4{low.x, high.x, low.y, high.y} : uint4{low.z, high.z, low.w, high.w};
                to[half] = {
                    __byte_perm(from.x, from.y, 0x5410) ^ half_bias, __byte_perm(from.x, from.y, 0x7632) ^ half_bias,
                    __byte_perm(from.z, from.w, 0x5410) ^ half_bias, __byte_perm(from.z, from.w, 0x7632) ^ half_bias};
            };
            store_four(turned);
            store_four(1 - turned);
        }
        __syncthreads();
    }

    /// Words first, first + 32 and so on of a sum. Both halves are plus 2^15, and so compare as unsigned numbers.
    template <int Count>
    [[nodiscard]] __device__ __forceinline__ std::array<unsigned, Count> add(const Batches::Sum& sum, int first) const {
        std::array<unsigned, Count> totals;  // written next
        HD_UNROLL
        for (unsigned& total : totals) total = half_bias * (0x10001 - sum.terms);
        HD_UNROLL
        for (int j = 0; j < most_terms; j += 2) {
            if (j >= sum.terms) break;
            const unsigned* one = words.data() + sum.at[j] + first;
            const unsigned* other = words.data() + sum.at[j + 1] + first;
            if (j + 1 < sum.terms) {
                HD_UNROLL
                for (int k = 0; k < Count; ++k) totals[k] += one[k * warp_size] + other[k * warp_size];
            } else {
                HD_UNROLL
                for (int k = 0; k < Count; ++k) totals[k] += one[k * warp_size];
            }
        }
        return totals;
    }
};

/// A sample of a word that BatchMemory::add gave.
__device__ __forceinline__ int half_of(unsigned word, int half) {
    return static_cast<int>(half == 0 ? word & 0xFFFF : word >> 16) - static_cast<int>(half_bias);
}

}  // namespace hd::kernels::gpu
