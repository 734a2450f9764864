#pragma once

// Work on memory and on rings of rows on the GPU.

#include "kernels/backend.hpp"
#include "kernels/cuda/octet.cuh"

namespace hd::kernels::gpu {

/// Copies bytes, to or from pinned host memory too; or without `from`, fills them with `value`.
struct Copy : Blocks<256> {
    struct Job {
        std::byte* to;
        const std::byte* from;
        std::size_t bytes;
        std::uint8_t value = 0;
    };
    static constexpr std::size_t share = 16 * threads * 4;

    static int blocks(const Job& job) { return static_cast<int>(divide_up(job.bytes, share)); }
    static __device__ __forceinline__ void run(const Job& job, int block) {
        std::size_t first = block * share;
        const std::size_t end = lesser(first + share, job.bytes);
        if ((reinterpret_cast<std::size_t>(job.to) | reinterpret_cast<std::size_t>(job.from)) % 16 == 0) {
            const unsigned word = job.value * 0x01010101U;
            for (std::size_t i = first / 16 + threadIdx.x; i < end / 16; i += threads) {
                reinterpret_cast<uint4*>(job.to)[i] =
                    job.from != nullptr ? reinterpret_cast<const uint4*>(job.from)[i] : uint4{word, word, word, word};
            }
            first = end / 16 * 16;
        }
        for (std::size_t i = first + threadIdx.x; i < end; i += threads) {
            job.to[i] = job.from != nullptr ? job.from[i] : std::byte{job.value};
        }
    }
};

__device__ __forceinline__ void halve_octet(const Halving& step, int row, int i) {
    const std::int16_t* from = step.in.row(row) + step.in.place(2 * i);
    const uint4 low = load(from);
    const uint4 high = load(from + 8);
    const std::array words{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Octet sums{};
    HD_UNROLL
    for (int j = 0; j < 8; ++j) {
        sums[j] = halved(static_cast<std::int16_t>(words[j]), static_cast<int>(words[j]) >> 16, j);
    }
    store(step.out.row(row) + step.out.place(i), pack(sums));
}

struct Halve : EachItem<Halve, 256> {
    struct Job {
        Halving step;
        int rows;
    };
    static constexpr int rows(const Job& job) { return job.rows; }
    static constexpr int columns(const Job& job) { return divide_up(job.step.count, 8); }
    static __device__ __forceinline__ void item(const Job& job, int row, int octet) {
        halve_octet(job.step, row, 8 * octet);
    }
};

/// For levels too short to be worth a launch each. A block takes one row through them all.
struct HalveShort : Blocks<128> {
    struct Job {
        std::array<Halving, 20> steps;
        int count, rows;
    };
    static int blocks(const Job& job) { return job.rows; }
    static __device__ __forceinline__ void run(const Job& job, int row) {
        for (int level = 0; level < job.count; ++level) {
            const Halving step = job.steps[level];
            for (auto i = static_cast<int>(8 * threadIdx.x); i < step.count; i += 8 * threads)
                halve_octet(step, row, i);
            __syncthreads();
        }
    }
};

/// A block takes a row.
struct Zero : Blocks<128> {
    struct Job {
        Rows data;
        int rows, samples;
    };
    static int blocks(const Job& job) { return job.rows; }
    static __device__ __forceinline__ void run(const Job& job, int row) {
        for (auto i = static_cast<int>(threadIdx.x); i < job.samples; i += threads) job.data.at(row, i) = 0;
    }
};

/// A thread takes one bin of one row through all its channels.
struct CutPicture : EachItem<CutPicture, 128> {
    struct Job {
        Cut cut;
        const double* delay;
        CutSums* out;
    };
    static constexpr int rows(const Job& job) { return job.cut.rows(); }
    static constexpr int columns(const Job& job) { return job.cut.bins; }
    static __device__ __forceinline__ void item(const Job& job, int row, int bin) {
        const Cut& cut = job.cut;
        const CoarseLayout layout = cut.layout;
        const int first = cut.first_channel + row * cut.per;
        CutSums sums{};
        for (int channel = first; channel < lesser(first + cut.per, cut.end_channel); ++channel) {
            const int slice = layout.slice_of(channel);
#pragma unroll 8
            for (int r = channel * layout.per; r < lesser((channel + 1) * layout.per, layout.rows); ++r) {
                // Without a branch, the loads of several rows are under way together.
                const int wanted = cut.start(job.delay[r]) + bin;
                const int i = bounded(wanted, 0, greater(cut.valid - 1, 0));
                const int at = cut.weights.place(i);
                const int count = cut.in.at(r, i);
                add_to_cut(wanted >= 0 && wanted < cut.valid ? count : 0, cut.projects * cut.lasting.row(channel)[at],
                           cut.projects * cut.baselines.row(slice)[at], cut.weights.row(channel)[at], sums.plain,
                           sums.count, sums.clean, sums.weight);
            }
        }
        job.out[cut.out + std::int64_t{row} * cut.bins + bin] = sums;
    }
};

}  // namespace hd::kernels::gpu
