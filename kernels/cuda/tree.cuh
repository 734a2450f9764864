#pragma once

// Dedispersion and the matched filter on the GPU; kernels/tree.hpp has the sums.
//
// A warp makes 256 successive samples of one row at a time. A term's shift is the same for the whole warp, so each
// thread loads the two aligned octets that hold its samples, and a branch that all take alike picks the eight. The
// warps of a block take neighbouring rows, which read mostly the same samples, and so find them in the L1 cache.

#include "kernels/cuda/octet.cuh"
#include "kernels/tree.hpp"

namespace hd::kernels::gpu {

inline constexpr int block_warps = 8;
inline constexpr int warp_samples = 8 * warp_size;
/// Stretches that a warp does one after the other, to spread the cost of reading its terms.
inline constexpr int warp_rounds = 4;

/// Where a term reads.
struct alignas(16) Source {
    const std::int16_t* row;
    int place;  ///< of the warp's first sample
    int capacity;
};

using Sources = std::array<Source, most_terms>;

/// The sums of the terms at the eight samples from `i`, counted from the warp's first.
__device__ __forceinline__ Octet sum_terms(const Sources& sources, int terms, int i) {
    constexpr int batch = 4;  // terms whose loads are under way together
    Octet sums{};
    for (int first = 0; first < terms; first += batch) {
        std::array<uint4, batch> low;   // NOLINT(*-member-init): only those that are loaded are read
        std::array<uint4, batch> high;  // NOLINT(*-member-init)
        std::array<int, batch> skip;    // NOLINT(*-member-init)
        HD_UNROLL
        for (int j = 0; j < batch; ++j) {
            if (first + j >= terms) break;
            const Source source = sources[first + j];
            skip[j] = source.place & 7;
            // Subtracting the capacity from a place inside the ring wraps round to a huge number.
            const auto wrapped = [&](unsigned at) { return min(at, at - source.capacity); };
            const unsigned at = wrapped((source.place & ~7) + i);
            low[j] = __ldg(reinterpret_cast<const uint4*>(source.row + at));
            high[j] = __ldg(reinterpret_cast<const uint4*>(source.row + wrapped(at + 8)));
        }
        HD_UNROLL
        for (int j = 0; j < batch; ++j) {
            if (first + j >= terms) break;
            // clang-format off
            switch (skip[j]) {
                case 0: add<0>(sums, low[j], high[j]); break;
                case 1: add<1>(sums, low[j], high[j]); break;
                case 2: add<2>(sums, low[j], high[j]); break;
                case 3: add<3>(sums, low[j], high[j]); break;
                case 4: add<4>(sums, low[j], high[j]); break;
                case 5: add<5>(sums, low[j], high[j]); break;
                case 6: add<6>(sums, low[j], high[j]); break;
                default: add<7>(sums, low[j], high[j]); break;
            }
            // clang-format on
        }
    }
    return sums;
}

/// A stage, with the rows that it reads and writes in each part.
struct StageJob {
    Stage stage;
    PartRows in, out;
    int samples;
};

/// Grid: rows by block_warps, then time.
__global__ void __launch_bounds__(block_warps* warp_size) sum_stage(const __grid_constant__ StageJob job) {
    __shared__ std::array<Sources, block_warps> all_sources;
    const int index = thread_x() / warp_size;
    const int lane = thread_x() % warp_size;
    if (index >= job.stage.first_row[most_parts]) return;
    const SumRow row = job.stage.rows[index];
    const auto first = static_cast<int>(blockIdx.y) * warp_rounds * warp_samples;
    const int count = lesser(job.samples + row.extra - first, warp_rounds * warp_samples);
    if (count <= 0) return;
    int part = 0;
    while (index >= job.stage.first_row[part + 1]) ++part;
    Sources& sources = all_sources[threadIdx.x / warp_size];
    if (lane < row.terms) {
        const Term term = job.stage.terms[row.first_term + lane];
        const Rows& in = job.in[part];
        sources[lane] = {in.row(term.row), in.place(first + term.offset), in.capacity};
    }
    __syncwarp();
    const Rows out = job.out[part];
    std::int16_t* to = out.row(index - job.stage.first_row[part]);
    for (int i = 8 * lane; i < count; i += warp_samples) {
        Octet sums = sum_terms(sources, row.terms, i);
        HD_UNROLL
        for (int& sum : sums) sum = apply_gain(sum, job.stage.gain);
        store(to + out.place(first + i), pack(sums));
    }
}

/// Of a warp's samples, those at either end serve only as their neighbours' surroundings.
inline constexpr int filter_margin = 16;
inline constexpr int filter_samples = warp_samples - 2 * filter_margin;
static_assert(filter_margin >= peak_reach);

/// Looks again, closely, at a thread's eight samples. `at` points to the first.
__device__ __noinline__ void examine_octet(const Filter& filter, int index, const std::int16_t* at, int first,
                                           const List<Peak>& found) {
    const Trial trial = filter.trials[index];
    for (int width = trial.narrowest; width <= widest_boxcar; ++width) {
        const int gate = filter.gate(trial, width);
        for (int j = 0; j < 8 && first + j < filter.end; ++j) {
            if (boxcar(at + j, width) <= gate || boxcar(at + j, width) - footing(at + j, width) <= gate / 2) continue;
            const float snr = examine_peak(filter, trial, at + j, first + j, width);
            if (snr > 0) found.push({index, first + j, width, snr});
        }
    }
}

/// Grid: trials by block_warps, then time.
__global__ void __launch_bounds__(block_warps* warp_size, 4)
    find_peaks(const __grid_constant__ Filter filter, const __grid_constant__ List<Peak> found) {
    __shared__ std::array<Sources, block_warps> all_sources;
    __shared__ std::array<std::array<uint4, warp_size>, block_warps> all_sums;
    const int index = thread_x() / warp_size;
    const int lane = thread_x() % warp_size;
    if (index >= filter.trial_count) return;
    const Trial trial = filter.trials[index];
    const int first = static_cast<int>(blockIdx.y) * warp_rounds * filter_samples;
    Sources& sources = all_sources[threadIdx.x / warp_size];
    if (lane < trial.parts) {
        const Term term = filter.terms[trial.first_term + lane];
        const Rows& in = filter.parts[trial.first_part + lane];
        sources[lane] = {in.row(term.row), in.place(first - filter_margin + term.offset), in.capacity};
    }
    __syncwarp();
    const int own_gate = filter.gate(trial, lesser(lane + 1, int{widest_boxcar}));
    const std::array gates{__shfl_sync(whole_warp, own_gate, 0), __shfl_sync(whole_warp, own_gate, 1),
                           __shfl_sync(whole_warp, own_gate, 2)};
    const int count = lesser(filter.end - first, warp_rounds * filter_samples);
    for (int start = 0; start < count; start += filter_samples) {
        const int i = start + 8 * lane - filter_margin;  // the thread's first sample, from `first`
        const Octet sums = i < count + filter_margin ? sum_terms(sources, trial.parts, i + filter_margin) : Octet{};
        const int before = __shfl_up_sync(whole_warp, sums[7], 1);
        const int after = __shfl_down_sync(whole_warp, sums[0], 1);
        const auto sample = [&](int j) { return j < 0 ? before : j > 7 ? after : sums[j]; };
        int highest = 0;
        HD_UNROLL
        for (int j = 0; j < 8; ++j) highest = max(highest, sample(j - 1) + sample(j) + sample(j + 1));
        bool passed = highest > gates[2];
        if (trial.narrowest < widest_boxcar) {
            HD_UNROLL
            for (int j = 0; j < 8; ++j)
                passed |= sample(j) + sample(j + 1) > gates[1] || (trial.narrowest == 1 && sample(j) > gates[0]);
        }
        passed = passed && i >= start && i < lesser(start + filter_samples, count);
        if (__any_sync(whole_warp, passed) == 0) continue;
        uint4* own = &all_sums[threadIdx.x / warp_size][lane];
        *own = pack_with_gain(sums, 0);
        __syncwarp();
        if (passed) examine_octet(filter, index, reinterpret_cast<const std::int16_t*>(own), first + i, found);
        __syncwarp();
    }
}

}  // namespace hd::kernels::gpu
