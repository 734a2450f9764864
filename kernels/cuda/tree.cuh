// A stage of dedispersion on the GPU; kernels/tree.hpp has the sums. It is checked against brute-force dedispersion,
// and against the CPU.
//
// Until the last stage, samples are kept plus `bias`, so that no sum carries from one half of a word into the other.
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
        int most;      ///< as in Tree
    };
    struct Memory : BatchMemory {
        std::array<Source, Batches::most_windows> offsets;  ///< of the first stage; the weights are in the next row
    };

    static constexpr int bias = most_count + 1;

    static constexpr int stretches(const Job& job) { return divide_up(job.whole.samples, int{Batches::samples}); }
    static int blocks(const Job& job) { return job.batches.count * stretches(job); }

    template <bool Wraps>
    static __device__ __forceinline__ void clean_window(const Job& job, int window, int samples, Memory& memory) {
        const Source counts = memory.windows[window].source;
        const Source tables = memory.offsets[window];
        const int row = memory.windows[window].row;
        const std::int64_t to_weights = job.whole.trigger.stride / 4;
        memory.fill(window, samples, [&](int i) {
            const uint2 count = __ldg(counts.four<Wraps>(i));
            const uint2 offset = __ldg(tables.four<Wraps>(i));
            const uint2 weight = __ldg(tables.four<Wraps>(i) + to_weights);
            const auto pair = [&](unsigned uint2::* word) {
                const auto one = [&](int half) {
                    return cleaned(half_of(count.*word, half), half_of(offset.*word, half), half_of(weight.*word, half),
                                   row);
                };
                return static_cast<unsigned>(one(1) * 0x10000 + one(0)) + bias * both_halves;
            };
            return uint2{pair(&uint2::x), pair(&uint2::y)};
        });
    }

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
        __syncthreads();
        for (int window = own / warp_size; window < batch.windows; window += block_warps) {
            if (!cleans) {
                // What lies beside a row in the scratch must not carry either.
                memory.copy(window, samples, (2 * bias - 1) * both_halves);
            } else if (memory.windows[window].source.wraps() || memory.offsets[window].wraps()) {
                clean_window<true>(job, window, samples, memory);
            } else {
                clean_window<false>(job, window, samples, memory);
            }
        }
        __syncthreads();
    }

    /// A warp makes the samples of a row from `first`, and writes those that lie in [0, count).
    template <bool Last, class T>
    static __device__ __forceinline__ void make_row(const Batches::Sum& sum, const RowsOf<T>& out, int first, int count,
                                                    int limit, Memory& memory) {
        // The words go through shared memory, so that each thread has successive samples for the boxcar and the store.
        constexpr int made = lane_words + (Last ? 1 : 0);
        const auto lane = static_cast<int>(threadIdx.x % warp_size);
        auto& sums = memory.sums[threadIdx.x / warp_size];
        const auto totals = memory.add<made>(sum, lane, 0);
        __syncwarp();
        HD_UNROLL
        for (int k = 0; k < made; ++k) sums[k * (warp_size + 4) + lane] = totals[k];
        __syncwarp();
        const auto four = [&](int i) { return *reinterpret_cast<const uint4*>(&sums[i + i / warp_size * 4]); };
        const uint4 early = four(8 * lane);
        const uint4 late = four(8 * lane + 4);
        const uint4 next = Last ? four(8 * lane + 8) : uint4{};
        const std::array words{early.x, early.y, early.z, early.w, late.x, late.y, late.z, late.w, next.x, next.y};

        // As apply_gain() does, but times two, which leaves the result in the upper half.
        const unsigned gain = 2 * sum.gain;
        const std::array gains{gain, Last && sum.extra > 0 ? gain : 0, Last && sum.extra > 1 ? gain : 0};
        const unsigned start = 0x8000 + (Last ? 0 : bias << 16) - (gains[0] + gains[1] + gains[2]) * bias * sum.terms;
        const int most = Last ? lesser(apply_gain(32767, sum.gain), limit) : most_count;
        const unsigned highest = (most + (Last ? 0 : bias)) * both_halves;
        const unsigned lowest = ((Last ? 0 : bias) - most & 0xFFFF) * both_halves;
        HD_UNROLL
        for (int half = 0; half < 2; ++half) {
            const auto scaled = [&](int j) {
                unsigned total = start;
                HD_UNROLL
                for (int k = 0; k < (Last ? widest_boxcar : 1); ++k)
                    total += gains[k] * (half == 0 ? words[j + k] & 0xFFFF : words[j + k] >> 16);
                return total;
            };
            const auto pair = [&](int j) {
                return __vmaxs2(__vmins2(__byte_perm(scaled(j), scaled(j + 1), 0x7632), highest), lowest);
            };
            const int i = first + half * Batches::words + 8 * lane;
            if (i >= 0 && i < count) store(&out.at(Last ? 0 : sum.index, i), uint4{pair(0), pair(2), pair(4), pair(6)});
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
                if (scratch.data == nullptr && job.whole.out.bytes) {
                    make_row<true>(sum, job.whole.out.group<std::int8_t>(sum.index), own, samples, job.most, memory);
                } else if (scratch.data == nullptr) {
                    make_row<true>(sum, job.whole.out.group(sum.index), own, samples, job.most, memory);
                } else if (own + Batches::samples > 0 && own < samples + sum.extra) {
                    make_row<false>(sum, scratch, own, samples + sum.extra, most_count, memory);
                }
            }
        }
    }
};

}  // namespace hd::kernels::gpu
