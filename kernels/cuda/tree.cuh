// A stage of dedispersion on the GPU; kernels/tree.hpp has the sums.
#pragma once

#include "kernels/clean.hpp"
#include "kernels/cuda/batch.cuh"

namespace hd::kernels::gpu {

/// A job's blocks go through its batches, and then through time. All the rows of a batch are made for the same times,
/// each as far as it has them, however much their leads differ.
struct SumStage : BatchBlocks {
    struct Job {
        Dedispersion whole;
        Batches batches;
        Rows in, out;  ///< scratch; the first stage has no `in`, and the last no `out`
    };
    struct Memory : BatchMemory {
        std::array<Source, Batches::most_windows> offsets;  ///< of the first stage; the weights are in the next row
    };

    static constexpr int stretches(const Job& job) { return divide_up(job.whole.samples, int{Batches::samples}); }
    static int blocks(const Job& job) { return job.batches.count * stretches(job); }

    static __device__ __forceinline__ void read_windows(const Job& job, const Batches::Batch& batch, int first,
                                                        int samples, Memory& memory) {
        const auto own = static_cast<int>(threadIdx.x);
        const bool cleans = job.in.data == nullptr;
        if (own < batch.windows) {
            const auto [row, offset, words] = job.batches.windows[batch.first_window + own];
            const Source source = cleans ? Source(job.whole.channels.from(first + offset).row(row), 0, 0)
                                         : Source(job.in, row, first + offset);
            memory.windows[own] = {source, row, words};
            if (cleans) memory.offsets[own] = {job.whole.trigger, row / job.whole.channels.per * 2, first + offset};
        }
        const auto plain = [&](int window, int i) { return __ldg(memory.windows[window].source.octet(i)); };
        if (!cleans) return memory.fill(batch.windows, samples, plain);
        const std::int64_t to_weights = job.whole.trigger.stride / 8;
        memory.fill(batch.windows, samples, [&](int window, int i) {
            const uint4* tables = memory.offsets[window].octet(i);
            Octet counts{};
            Octet offsets{};
            Octet weights{};
            add(counts, plain(window, i));
            add(offsets, __ldg(tables));
            add(weights, __ldg(tables + to_weights));
            const int row = memory.windows[window].row;
            HD_UNROLL
            for (int j = 0; j < 8; ++j) counts[j] = cleaned(counts[j], offsets[j], weights[j], row);
            return pack(counts);
        });
    }

    /// A warp makes the samples of a row from `first`, and writes those that lie in [0, count).
    template <bool Last>
    static __device__ __forceinline__ void make_row(const Batches::Sum& sum, const Rows& out, int first, int count,
                                                    Memory& memory) {
        // The words go through shared memory, so that each thread has successive samples for the boxcar and the store.
        constexpr int made = lane_words + (Last ? 1 : 0);
        const auto lane = static_cast<int>(threadIdx.x % warp_size);
        auto& sums = memory.sums[threadIdx.x / warp_size];
        const auto totals = memory.add<made>(sum, lane);
        __syncwarp();
        HD_UNROLL
        for (int k = 0; k < made; ++k) sums[k * (warp_size + 4) + lane] = totals[k];
        __syncwarp();
        const auto four = [&](int i) { return *reinterpret_cast<const uint4*>(&sums[i + i / warp_size * 4]); };
        const uint4 early = four(8 * lane);
        const uint4 late = four(8 * lane + 4);
        const uint4 next = Last ? four(8 * lane + 8) : uint4{};
        const std::array words{early.x, early.y, early.z, early.w, late.x, late.y, late.z, late.w, next.x, next.y};
        HD_UNROLL
        for (int half = 0; half < 2; ++half) {
            Octet values{};
            HD_UNROLL
            for (int j = 0; j < 8; ++j) {
                int total = half_of(words[j], half);
                if (Last && sum.extra > 0) total = saturate(total + half_of(words[j + 1], half));
                if (Last && sum.extra > 1) total += half_of(words[j + 2], half);
                values[j] = bounded(apply_gain(total, sum.gain), -most_count, int{most_count});
            }
            const int i = first + half * Batches::words + 8 * lane;
            if (i >= 0 && i < count) store(&out.at(Last ? 0 : sum.index, i), pack(values));
        }
    }

    static __device__ __forceinline__ void run(const Job& job, int block) {
        auto& memory = in_shared<Memory>();
        const Batches::Batch batch = job.batches.batches[block % job.batches.count];
        const int samples = job.whole.samples;
        const int end = samples - batch.tail;
        const Rows scratch = job.out;
        for (int first = block / job.batches.count * Batches::samples - batch.lead; first < end;
             first += stretches(job) * Batches::samples) {
            read_windows(job, batch, first, end - first, memory);
            for (auto i = static_cast<int>(threadIdx.x / warp_size); i < batch.sums; i += block_warps) {
                const Batches::Sum sum = job.batches.sums[batch.first_sum + i];
                const int own = first + sum.lead;
                if (scratch.data == nullptr) {
                    make_row<true>(sum, job.whole.out.group(sum.index), own, samples, memory);
                } else if (own + Batches::samples > 0 && own < samples + sum.extra) {
                    make_row<false>(sum, scratch, own, samples + sum.extra, memory);
                }
            }
        }
    }
};

}  // namespace hd::kernels::gpu
