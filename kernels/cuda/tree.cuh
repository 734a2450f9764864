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
/// Stretches that a warp does together, and how many times it does so, which spreads the cost of reading its terms.
inline constexpr int warp_rounds = 2;
inline constexpr int warp_turns = 4;
inline constexpr int turn_samples = warp_rounds * warp_samples;
inline constexpr int warp_share = warp_turns * turn_samples;
static_assert(warp_share == filter_run);

/// Where a term reads.
struct alignas(16) Source {
    const std::int16_t* row;
    int place;  ///< of the warp's first sample
    int capacity;
};

using Sources = std::array<Source, most_terms>;

/// Subtracting the capacity from a place inside the ring wraps round to a huge number.
__device__ __forceinline__ unsigned wrapped(const Source& source, unsigned at) { return min(at, at - source.capacity); }

/// Two aligned octets, and the pair of samples after them.
using Words = std::array<unsigned, 9>;

/// What holds the `Count` samples of a source from `i`, a multiple of 8 counted from the warp's first.
template <std::size_t Count>
__device__ __forceinline__ Words load_words(const Source& source, int i) {
    const unsigned at = wrapped(source, (source.place & ~7) + i);
    const uint4 low = __ldg(reinterpret_cast<const uint4*>(source.row + at));
    const uint4 high = __ldg(reinterpret_cast<const uint4*>(source.row + wrapped(source, at + 8)));
    const bool spills = (source.place & 7) + Count > 16;
    return {
        low.x,  low.y,  low.z,
        low.w,  high.x, high.y,
        high.z, high.w, spills ? __ldg(reinterpret_cast<const unsigned*>(source.row + wrapped(source, at + 16))) : 0};
}

/// Four words, each the sum of two 16-bit lanes. A low lane may carry 1 into its high one for each term, which can only
/// make a sum seem higher than it is.
using Pairs = std::array<unsigned, 4>;

template <int Skip>
__device__ __forceinline__ void add(Pairs& sums, const Words& words) {
    HD_UNROLL
    for (int i = 0; i < 4; ++i) {
        const int at = i + Skip / 2;
        sums[i] += Skip % 2 == 0 ? words[at] : __byte_perm(words[at], words[at + 1], 0x5432);
    }
}

template <int Skip, class Sums>
__device__ __forceinline__ void add_rounds(Sums& sums, const std::array<Words, warp_rounds>& words) {
    HD_UNROLL
    for (int round = 0; round < warp_rounds; ++round) add<Skip>(sums[round], words[round]);
}

template <class Sums>
__device__ __forceinline__ void add_from(int skip, Sums& sums, const std::array<Words, warp_rounds>& words) {
    // clang-format off
    switch (skip) {
        case 0: add_rounds<0>(sums, words); break;
        case 1: add_rounds<1>(sums, words); break;
        case 2: add_rounds<2>(sums, words); break;
        case 3: add_rounds<3>(sums, words); break;
        case 4: add_rounds<4>(sums, words); break;
        case 5: add_rounds<5>(sums, words); break;
        case 6: add_rounds<6>(sums, words); break;
        default: add_rounds<7>(sums, words); break;
    }
    // clang-format on
}

/// The sums of the terms at `Count` samples from `i`, in each of a warp's rounds. Taking all the rounds of a term
/// together keeps many loads under way, and pays for its branch once.
template <class Sums, std::size_t Count>
__device__ __forceinline__ auto sum_terms(const Sources& sources, int terms, int i, int end) {
    std::array<Sums, warp_rounds> sums{};
    for (int j = 0; j < terms; ++j) {
        const Source source = sources[j];
        std::array<Words, warp_rounds> words;  // written next
        HD_UNROLL
        for (int round = 0; round < warp_rounds; ++round) {
            const int at = i + round * warp_samples;
            words[round] = load_words<Count>(source, at < end ? at : 0);
        }
        add_from(source.place & 7, sums, words);
    }
    return sums;
}

/// A stage, with the rows that it reads and writes in each part.
struct StageJob {
    Stage stage;
    PartRows in, out;
    int samples;
};

/// The Last stage makes two more sums a thread, for its boxcar.
template <bool Last>
__device__ __forceinline__ void sum_stage(const StageJob& job, int index, int first) {
    __shared__ std::array<Sources, block_warps> all_sources;
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    if (index >= job.stage.first_row[most_parts]) return;
    const SumRow row = job.stage.rows[index];
    const int count = lesser(job.samples + (Last ? 0 : row.extra) - first, int{warp_share});
    if (count <= 0) return;
    const int part =
        __popc(__ballot_sync(whole_warp, lane < most_parts && index >= job.stage.first_row[lane % most_parts + 1]));
    Sources& sources = all_sources[threadIdx.x / warp_size];
    if (lane < row.terms) {
        const Term term = job.stage.terms[row.first_term + lane];
        const Rows& in = job.in[part];
        sources[lane] = {in.row(term.row), in.place(first + term.offset), in.capacity};
    }
    __syncwarp();
    const Rows out = job.out[part];
    std::int16_t* to = out.row(index - job.stage.first_row[part]);
    for (int start = 8 * lane; start < count; start += turn_samples) {
        constexpr std::size_t made = Last ? 10 : 8;
        const auto sums = sum_terms<std::array<int, made>, made>(sources, row.terms, start, count);
        HD_UNROLL
        for (int round = 0; round < warp_rounds; ++round) {
            Octet values{};
            HD_UNROLL
            for (int j = 0; j < 8; ++j) {
                int sum = sums[round][j];
                if constexpr (Last)
                    sum += (row.extra > 0 ? sums[round][j + 1] : 0) + (row.extra > 1 ? sums[round][j + 2] : 0);
                values[j] = apply_gain(sum, row.gain);
            }
            const int i = start + round * warp_samples;
            if (i < count) store(to + out.place(first + i), pack(values));
        }
    }
}

/// A job's blocks go through its rows by block_warps, and then through time.
template <bool Last>
struct SumStage : Blocks<block_warps * warp_size> {
    using Job = StageJob;
    static constexpr int across(const Job& job) { return divide_up(job.stage.first_row.back(), int{block_warps}); }
    static int blocks(const Job& job) {
        return across(job) * divide_up(job.samples + (Last ? 0 : job.stage.most_extra), int{warp_share});
    }
    static __device__ __forceinline__ void run(const Job& job, int block) {
        sum_stage<Last>(job, block % across(job) * block_warps + static_cast<int>(threadIdx.x / warp_size),
                        block / across(job) * warp_share);
    }
};

/// Looks again, closely, at a warp's samples [start, start + count), counted from its first, which is the trial's
/// `first`.
__device__ __noinline__ void list_peaks(const Filter& filter, int index, const Sources& sources, int first, int start,
                                        int count, const List<Peak>& found) {
    __shared__ std::array<std::array<std::int16_t, turn_samples + 2 * peak_reach>, block_warps> all_sums;
    auto& sums = all_sums[threadIdx.x / warp_size];
    const Trial trial = filter.trials[index];
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
#pragma unroll 4
    for (int i = lane; i < count + 2 * peak_reach; i += warp_size) {
        int sum = 0;
        for (int j = 0; j < trial.parts; ++j) {
            const int at = sources[j].place + start + i - peak_reach;
            sum += sources[j].row[at < 0 ? at + sources[j].capacity : wrapped(sources[j], at)];
        }
        sums[i] = static_cast<std::int16_t>(saturate(sum));
    }
    __syncwarp();
    const int gate = filter.gate(trial, first / filter_run);
    for (int i = lane; i < count; i += warp_size) {
        const std::int16_t* at = &sums[i + peak_reach];
        const float snr =
            *at > gate && *at - footing(at) > gate / 2 ? examine_peak(filter, trial, at, first + start + i) : 0;
        if (snr > 0) found.push({filter.level, index, first + start + i, snr});
    }
    __syncwarp();
}

/// A block for each run of a filter, and a warp for each of its parts.
struct FindLeastVariances : Blocks<most_parts * warp_size> {
    using Job = Filter;
    static int blocks(const Job& filter) { return filter.runs(); }
    static __device__ __forceinline__ void run(const Job& filter, int run) {
        const auto part = static_cast<int>(threadIdx.x / warp_size);
        if (filter.shares[part] == 0) return;
        float least = filter.variance(part, filter.first_tile_of(run));
#pragma unroll 4
        for (int tile = filter.first_tile_of(run) + threadIdx.x % warp_size; tile <= filter.last_tile_of(run);
             tile += warp_size) {
            least = lesser(least, filter.variance(part, tile));
        }
        for (int step = warp_size / 2; step > 0; step /= 2) {
            least = lesser(least, __shfl_xor_sync(whole_warp, least, step));
        }
        filter.least_variance[run * most_parts + part] = least;
    }
};

/// A filter's blocks go through its trials by block_warps, and then through time.
struct FindPeaks : Blocks<block_warps * warp_size, 6> {
    struct Job {
        Filter filter;
        List<Peak> found;
    };
    static constexpr int across(const Job& job) { return divide_up(job.filter.trial_count, int{block_warps}); }
    static int blocks(const Job& job) { return across(job) * job.filter.runs(); }
    static __device__ __forceinline__ void run(const Job& job, int block) {
        __shared__ std::array<Sources, block_warps> all_sources;
        const Filter& filter = job.filter;
        const int index = block % across(job) * block_warps + static_cast<int>(threadIdx.x / warp_size);
        const auto lane = static_cast<int>(threadIdx.x % warp_size);
        if (index >= filter.trial_count) return;
        const Trial trial = filter.trials[index];
        const int first = block / across(job) * warp_share;
        Sources& sources = all_sources[threadIdx.x / warp_size];
        if (lane < trial.parts) {
            const Term term = filter.terms[trial.first_term + lane];
            const Rows& in = filter.parts[trial.first_part + lane];
            sources[lane] = {in.row(term.row), in.place(first + term.offset), in.capacity};
        }
        __syncwarp();
        const int gate = filter.gate(trial, first / filter_run);
        const int count = lesser(filter.end - first, int{warp_share});
        for (int start = 0; start < count; start += turn_samples) {
            unsigned highest = 0;
            HD_UNROLL
            for (const Pairs& sums : sum_terms<Pairs, 8>(sources, trial.parts, start + 8 * lane, count)) {
                highest = __vmaxs2(__vmaxs2(highest, __vmaxs2(sums[0], sums[1])), __vmaxs2(sums[2], sums[3]));
            }
            if (__any_sync(whole_warp, static_cast<int>(max(highest >> 16, highest & 0xFFFF)) > gate) != 0) {
                list_peaks(filter, index, sources, first, start, lesser(count - start, int{turn_samples}), job.found);
            }
        }
    }
};

}  // namespace hd::kernels::gpu
