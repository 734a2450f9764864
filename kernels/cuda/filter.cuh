// The matched filter on the GPU; kernels/tree.hpp has the sums. It is checked as the tree is.
#pragma once

#include "kernels/cuda/batch.cuh"

namespace hd::kernels::gpu {

/// A block for each run of a filter, and a warp for each of its parts.
struct FindLeastVariances : Blocks<most_parts * warp_size> {
    using Job = Filter;
    static int blocks(const Job& filter) { return filter.runs(); }
    static __device__ __forceinline__ void run(const Job& filter, int run) {
        const auto part = static_cast<int>(threadIdx.x / warp_size);
        float least = filter.least_in(part, run, static_cast<int>(threadIdx.x % warp_size), warp_size);
        for (int step = warp_size / 2; step > 0; step /= 2) {
            least = lesser(least, __shfl_xor_sync(whole_warp, least, step));
        }
        filter.least_variance[run * most_parts + part] = least;
    }
};

/// A filter's blocks go through its batches, and then through time. They count that from the start of a tile, so that
/// their windows are aligned.
struct FindPeaks : BatchBlocks {
    struct Job {
        Filter filter;
        List<Peak> found;
    };
    struct Memory : BatchMemory {
        std::array<std::int16_t, Batches::most_sums> gates;
    };

    static int blocks(const Job& job) {
        return job.filter.batches.count * divide_up(job.filter.phase + job.filter.end, int{Batches::samples});
    }

    /// A warp looks again, closely, at the sums of a trial from its sample `first`.
    static __device__ __noinline__ void list_peaks(const Job& job, int number, int first, int gate) {
        auto& memory = in_shared<Memory>();
        const Filter& filter = job.filter;
        const Batches::Sum sum = filter.batches.sums[number];
        const auto lane = static_cast<int>(threadIdx.x % warp_size);
        std::int16_t* sums = reinterpret_cast<std::int16_t*>(memory.sums[threadIdx.x / warp_size].data()) + peak_reach;
        std::array<std::array<int, 2>, lane_words + 1> totals{};
        for (int j = 0; j < sum.terms; ++j) {
            const unsigned* words = memory.words.data() + filter.batches.sums[number].at[j] + lane - peak_reach;
            HD_UNROLL
            for (std::ptrdiff_t k = 0; k <= lane_words; ++k)
                totals[k] = {half_of(words[k * warp_size], 0, totals[k][0]),
                             half_of(words[k * warp_size], 1, totals[k][1])};
        }
        HD_UNROLL
        for (int k = 0; k <= lane_words; ++k) {
            const int i = k * warp_size + lane - peak_reach;
            if (i < Batches::words) sums[i] = static_cast<std::int16_t>(totals[k][0]);
            if (i >= 0) sums[Batches::words + i] = static_cast<std::int16_t>(totals[k][1]);
        }
        __syncwarp();
        for (int i = lane; i < lesser(filter.end - first, int{Batches::samples}); i += warp_size) {
            const std::int16_t* at = sums + i;
            if (*at <= gate || first + i < 0 || *at - footing(at) <= gate / 2) continue;
            const float snr = examine_peak(filter, filter.trials[sum.index], at, first + i);
            if (snr > 0) job.found.push({filter.level, sum.index, first + i, snr});
        }
        __syncwarp();
    }

    static __device__ __forceinline__ void run(const Job& job, int block) {
        auto& memory = in_shared<Memory>();
        const Filter& filter = job.filter;
        const Batches batches = filter.batches;
        const Batches::Batch batch = batches.batches[block % batches.count];
        const int first = block / batches.count * Batches::samples - filter.phase;
        const auto own = static_cast<int>(threadIdx.x);
        if (own < batch.windows) {
            const auto [row, offset, words] = batches.windows[batch.first_window + own];
            const DelayLines parts = filter.parts.from(first + offset);
            const Source source =
                parts.bytes ? Source(parts.group<std::int8_t>(row), 0, 0) : Source(parts.group(row), 0, 0);
            memory.windows[own] = {source, row, words};
        }
        __syncthreads();
        // The last warps have the fewest windows to copy.
        if (const int i = threads - 1 - own; i < batch.sums) {
            const Trial trial = filter.trials[batches.sums[batch.first_sum + i].index];
            const int until = lesser(first + Batches::samples, filter.end);
            memory.gates[i] = static_cast<std::int16_t>(filter.gate_within(trial, first, until));
        }
        for (int window = own / warp_size; window < batch.windows; window += block_warps)
            filter.parts.bytes ? memory.widen(window, filter.end - first) : memory.copy(window, filter.end - first);
        __syncthreads();
        for (int i = own / warp_size; i < batch.sums; i += block_warps) {
            // A sum that passes the gate sets its top bit. Each negative term carries 1 into the upper half, which can
            // only make that seem higher than it is.
            const Batches::Sum sum = batches.sums[batch.first_sum + i];
            const int gate = memory.gates[i];
            unsigned bits = 0;
            HD_UNROLL
            for (const unsigned word : memory.add<lane_words>(sum, own % warp_size, (0x7FFF - gate) * both_halves))
                bits |= word;
            if (__any_sync(whole_warp, (bits & 0x8000 * both_halves) != 0) != 0)
                list_peaks(job, batch.first_sum + i, first, gate);
        }
    }
};

}  // namespace hd::kernels::gpu
