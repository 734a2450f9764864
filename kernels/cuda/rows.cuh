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

__device__ __forceinline__ void halve_octet(const Rows& in, const Rows& out, int i) {
    const std::int16_t* from = &in.at(0, 2 * i);
    const uint4 low = load(from);
    const uint4 high = load(from + 8);
    const std::array words{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Octet sums{};
    HD_UNROLL
    for (int j = 0; j < 8; ++j) {
        sums[j] = halved(static_cast<std::int16_t>(words[j]), static_cast<int>(words[j]) >> 16, j);
    }
    store(&out.at(0, i), pack(sums));
}

/// A block takes a stretch of one row through all the levels, and so finds all but the first in the cache.
struct Halve : Blocks<128> {
    static constexpr int most_levels = 20;

    struct Job {
        std::array<DelayLines, most_levels> levels;
        int count, rows;
        std::int64_t first, end;

        /// Stretches begin at multiples of 2^bits(), and so at whole vectors of every level.
        [[nodiscard]] constexpr int bits() const { return count > 10 ? count + 4 : 14; }
    };
    static int blocks(const Job& job) {
        return job.rows * static_cast<int>(((job.end - 1) >> job.bits()) - (job.first >> job.bits()) + 1);
    }
    static __device__ __forceinline__ void run(const Job& job, int block) {
        struct Step {
            Rows in, out;
            int count;
        };
        auto& steps = in_shared<std::array<Step, most_levels>>();
        if (const auto level = static_cast<int>(threadIdx.x); level > 0 && level < job.count) {
            const int row = block % job.rows;
            const std::int64_t start = ((job.first >> job.bits()) + block / job.rows) << job.bits();
            const Halving step(level, greater(start, job.first),
                               lesser(start + (std::int64_t{1} << job.bits()), job.end));
            steps[level] = {job.levels[level - 1].from(2 * step.start).row(row),
                            job.levels[level].from(step.start).row(row), step.count};
        }
        for (int level = 1; level < job.count; ++level) {
            __syncthreads();
            const Step step = steps[level];
#pragma unroll 2
            for (auto i = static_cast<int>(8 * threadIdx.x); i < step.count; i += 8 * threads)
                halve_octet(step.in, step.out, i);
        }
    }
};

/// A block takes a row, of `lines` if there are any.
struct Zero : Blocks<128> {
    struct Job {
        Rows data;
        DelayLines lines;
        int rows, samples;
    };
    static int blocks(const Job& job) { return job.rows; }
    static __device__ __forceinline__ void run(const Job& job, int row) {
        const auto zero = [&](const auto& data, int number) {
            for (auto i = static_cast<int>(threadIdx.x); i < job.samples; i += threads) data.at(number, i) = 0;
        };
        if (job.lines.data == nullptr) return zero(job.data, row);
        job.lines.bytes ? zero(job.lines.group<std::int8_t>(row), 0) : zero(job.lines.row(row), 0);
    }
};

struct FetchRows : EachItem<FetchRows, 256> {
    struct Job : RowFetch {
        std::int16_t* values;
    };
    static constexpr int rows(const Job& job) { return job.rows; }
    static constexpr int columns(const Job& job) { return job.samples; }
    static __device__ __forceinline__ void item(const Job& job, int row, int i) {
        job.values[job.out + std::int64_t{row} * job.samples + i] = job.lines.row(row).at(0, i);
    }
};

/// A block takes 32 bins of a few rows, and each of its warps a segment at a time.
struct CutPicture : Blocks<4 * warp_size> {
    struct Job {
        Cut cut;
        const double* delay;
        CutSums* out;
    };
    static constexpr int warps = threads / warp_size;

    static constexpr int segments(const Cut& cut) { return divide_up(cut.per, cut.segment()); }
    static constexpr int rows_together(const Cut& cut) { return segments(cut) < warps ? warps / segments(cut) : 1; }
    static constexpr int across(const Cut& cut) { return divide_up(cut.bins, int{warp_size}); }
    static int blocks(const Job& job) { return across(job.cut) * divide_up(job.cut.rows(), rows_together(job.cut)); }

    static __device__ __forceinline__ CutSums add_channels(const Job& job, int first, int end, int bin) {
        const Cut& cut = job.cut;
        const CoarseLayout layout = cut.layout;
        CutSums sums{};
        for (int channel = first; channel < end; ++channel) {
            const int first_row = channel * layout.per;
            const int earliest = cut.earliest(job.delay[first_row]);
            const int valid = cut.valid - earliest;
            const Rows in = cut.in.from(earliest).group(channel);
            const Rows tables = cut.tables.from(earliest).group(channel);
            const Rows baselines = cut.tables.from(earliest).row(baseline_row(layout, layout.slice_of(channel)));
#pragma unroll 8
            for (int r = 0, rows = layout.rows_in(channel); r < rows; ++r) {
                // Without a branch, the loads of several rows are under way together.
                const int wanted = cut.start(job.delay[first_row + r]) + bin - earliest;
                const int i = bounded(wanted, 0, greater(valid - 1, 0));
                const int count = in.at(r, i);
                add_to_cut(wanted >= 0 && wanted < valid ? count : 0, cut.projects * tables.at(lasting_row, i),
                           cut.projects * baselines.at(0, i), tables.at(weight_row, i), sums.plain, sums.count,
                           sums.clean, sums.weight);
            }
        }
        return sums;
    }

    static __device__ __forceinline__ void run(const Job& job, int block) {
        auto& made = in_shared<std::array<std::array<CutSums, warp_size>, warps>>();
        const Cut& cut = job.cut;
        const auto warp = static_cast<int>(threadIdx.x / warp_size);
        const auto lane = static_cast<int>(threadIdx.x % warp_size);
        const int sharing = lesser(segments(cut), int{warps});  // warps that a row has
        const int row = block / across(cut) * rows_together(cut) + warp / sharing;
        const int bin = block % across(cut) * warp_size + lane;
        const bool wanted = warp / sharing < rows_together(cut) && row < cut.rows() && bin < cut.bins;
        const int first = cut.first_channel + row * cut.per;
        const int end = wanted ? lesser(first + cut.per, cut.end_channel) : 0;
        CutSums sums{};
        for (int done = 0; done < segments(cut); done += sharing) {
            const int start = first + (done + warp % sharing) * cut.segment();
            made[warp][lane] = add_channels(job, start, lesser(start + cut.segment(), end), bin);
            __syncthreads();
            for (int i = 0; warp % sharing == 0 && wanted && i < sharing; ++i) sums += made[warp + i][lane];
            __syncthreads();
        }
        if (warp % sharing == 0 && wanted) job.out[cut.out + std::int64_t{row} * cut.bins + bin] = sums;
    }
};

}  // namespace hd::kernels::gpu
