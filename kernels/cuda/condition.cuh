#pragma once

// Conditioning on the GPU. A thread takes one channel through time, and a warp 32 neighbouring channels, so spectra are
// read in whole sectors and each channel's sums are made in the same order as on the CPU.

#include "kernels/cuda/octet.cuh"
#include "kernels/slow_levels.hpp"

namespace hd::kernels::gpu {

template <bool Plain>
__device__ __forceinline__ float read_value(const Spectra& in, int t, int channel) {
    return Plain ? static_cast<float>(in.data[in.index(t, 0) + channel]) : intensity(in, t, channel);
}

/// Whether all of the 16 spectra from `t`, a multiple of 16, are there.
__device__ __forceinline__ bool all_present(const Spectra& in, int t) {
    if (t + 16 > in.samples) return false;
    const uint4 flags = *reinterpret_cast<const uint4*>(in.missing + t);
    return (flags.x | flags.y | flags.z | flags.w) == 0;
}

/// The values of 16 spectra from `t` in one channel, with `absent` for those that are not there. Returns a bit
/// for each that is.
template <bool Plain>
__device__ __forceinline__ int read_strip(const Spectra& in, int t, int channel, float absent,
                                          std::array<float, 16>& out) {
    if (Plain && all_present(in, t)) {
        HD_UNROLL
        for (int i = 0; i < 16; ++i) out[i] = read_value<Plain>(in, t + i, channel);
        return 0xFFFF;
    }
    int present = 0;
    // Sixteen copies of the general unpacking take nvcc minutes to compile for the newest GPUs.
#pragma unroll(Plain ? 16 : 2)
    for (int i = 0; i < 16; ++i) {
        const bool here = t + i < in.samples && in.missing[t + i] == 0;
        out[i] = here ? read_value<Plain>(in, t + i, channel) : absent;
        present |= (here ? 1 : 0) << i;
    }
    return present;
}

struct FindMissing : EachItem<FindMissing, 256> {
    using Job = Spectra;
    static constexpr int rows(const Job& /*in*/) { return 1; }
    static constexpr int columns(const Job& in) { return in.samples; }
    static __device__ __forceinline__ void item(const Job& in, int /*row*/, int t) {
        in.missing[t] = is_missing(in, t) ? 1 : 0;
    }
};

template <bool Plain>
__device__ __forceinline__ void measure_chunk(const Spectra& in, const ChunkTables& out, int chunk, int channel) {
    const int end = lesser((chunk + 1) * in.chunk, in.samples);
    int first = chunk * in.chunk;
    while (first < end && in.missing[first] != 0) ++first;
    const float pivot = first < end ? read_value<Plain>(in, first, channel) : 0;
    Moments moments{.pivot = pivot};
    int zeros = 0;
    bool level_strip = false;
    for (int t = chunk * in.chunk; t < end; t += strip_samples) {
        std::array<float, strip_samples> values{};
        const int present = read_strip<Plain>(in, t, channel, pivot, values);
        moments.count += __popc(present);
        bool level = present == 0xFFFF;
        HD_UNROLL
        for (int i = 0; i < strip_samples; ++i) {
            moments.sum += values[i] - pivot;
            moments.squares += (values[i] - pivot) * (values[i] - pivot);
            zeros += values[i] == 0 ? present >> i & 1 : 0;
            level = level && values[i] == values[0];
        }
        level_strip = level_strip || level;
    }
    if (moments.may_hold_filler(zeros, level_strip, in.packing)) return measure_with_blanks(in, out, chunk, channel);
    moments.store(out, static_cast<std::int64_t>(chunk) * in.channels + channel);
}

template <bool Plain>
struct MeasureChunks : EachItem<MeasureChunks<Plain>, 128> {
    struct Job {
        Spectra in;
        ChunkTables out;
    };
    static constexpr int rows(const Job& job) { return job.in.chunks(); }
    static constexpr int columns(const Job& job) { return job.in.channels; }
    static __device__ __forceinline__ void item(const Job& job, int chunk, int channel) {
        measure_chunk<Plain>(job.in, job.out, chunk, channel);
    }
};

struct Tracking {
    Tracker state;
    ChunkTables chunks;
    int count, slot;
};

/// It leaves its results in four tables that Track writes over.
struct FindUsual : EachItem<FindUsual, 128> {
    using Job = Tracking;
    static constexpr int rows(const Job& job) { return job.count; }
    static constexpr int columns(const Job& job) { return job.state.channels; }
    static __device__ __forceinline__ void item(const Job& job, int k, int channel) {
        const auto& [state, chunks, count, slot] = job;
        const std::int64_t at = static_cast<std::int64_t>(k) * state.channels + channel;
        const Usual usual = usual_at(past_of(state, chunks, k, (slot + k) % Tracker::history), channel);
        chunks.base[at] = usual.mean;
        chunks.scale[at] = usual.variance;
        chunks.slope[at] = usual.spread;
        chunks.unrest[at] = usual.variance_spread;
    }
};

/// A channel's chunks must be taken in turn, so a thread loads several at once rather than wait for each.
struct Track : EachItem<Track, 32> {
    using Job = Tracking;
    static constexpr int rows(const Job& /*job*/) { return 1; }
    static constexpr int columns(const Job& job) { return job.state.channels; }
    static __device__ __forceinline__ void item(const Job& job, int /*row*/, int channel) {
        const auto [state, chunks, count, slot] = job;
        constexpr int together = 8;
        Running running = Running::of(state, channel);
        for (int first = 0; first < count; first += together) {
            std::array<ChunkMoments, together> seen;  // written next
            HD_UNROLL
            for (int j = 0; j < together; ++j) {
                const std::int64_t at =
                    static_cast<std::int64_t>(lesser(first + j, count - 1)) * state.channels + channel;
                seen[j] = {chunks.mean[at],
                           chunks.variance[at],
                           {chunks.base[at], chunks.scale[at], chunks.slope[at], chunks.unrest[at]}};
            }
            HD_UNROLL
            for (int j = 0; j < together; ++j) {
                const int k = first + j;
                if (k < count)
                    track_channel(state, chunks, k, (slot + k) % Tracker::history, channel, seen[j], running);
            }
        }
        running.store(state, channel);
    }
};

struct Judge : EachItem<Judge, 256> {
    struct Job {
        ChunkTables chunks;
        int channels, count;
        bool clean;
    };
    static constexpr int rows(const Job& job) { return job.count; }
    static constexpr int columns(const Job& job) { return job.channels; }
    static __device__ __forceinline__ void item(const Job& job, int k, int channel) {
        judge_channel(job.chunks, job.channels, job.clean, k, channel);
    }
};

struct BuildSlowLevels : EachItem<BuildSlowLevels, 32> {
    struct Job {
        SlowLevels slow;
        ChunkTables chunks;
        int count;
        bool last;
    };
    static constexpr int rows(const Job& job) { return job.slow.levels; }
    static constexpr int columns(const Job& job) { return job.slow.channels; }
    static __device__ __forceinline__ void item(const Job& job, int level, int channel) {
        extend_slow_level(job.slow, ChunkTables(job.chunks), job.count, job.last, level, channel);
    }
};

struct Normalising {
    Spectra in;
    ChunkTables chunks;
    const int* row_of;
    DelayLines out;
};

/// A block takes a run of samples in as many channels as it has threads, and writes each row's as one line.
template <bool Plain>
struct Normalise : Blocks<128> {
    using Job = Normalising;
    /// A run never straddles a chunk or the end of a ring.
    static constexpr int run_samples = 64;
    static constexpr int octets = run_samples / 8;

    static int blocks(const Job& job) {
        return job.in.chunks() * job.in.chunk / run_samples * divide_up(job.in.channels, int{threads});
    }

    static __device__ __forceinline__ void scale_run(const Job& job, int first, int channel, uint4* to) {
        const Spectra in = job.in;
        const std::int64_t at = static_cast<std::int64_t>(first / in.chunk) * in.channels + channel;
        const float scale = job.chunks.scale[at];
        const float start = job.chunks.base[at];
        const float slope = job.chunks.slope[at];
        const Blank blank = job.chunks.blank[at];
        const float sign = dither_sign(job.row_of[channel]);
        for (int t = first; t < first + run_samples; t += 16) {
            const float base = start + slope * ramp(t & (in.chunk - 1));
            std::array<float, 16> values{};
            int present = scale > 0 ? read_strip<Plain>(in, t, channel, 0, values) : 0;
            if (!Plain || blank.end > 0) {
                HD_UNROLL
                for (int i = 0; i < 16; ++i)
                    present &= blank.holds((t & (in.chunk - 1)) + i, values[i]) ? ~(1 << i) : ~0;
            }
            HD_UNROLL
            for (int half = 0; half < 2; ++half) {
                Octet counts{};
                HD_UNROLL
                for (int j = 0; j < 8; ++j) {
                    const int i = 8 * half + j;
                    const float value =
                        bounded(values[i] * scale + (base + sign * dither_step(i)), -32768.0F, 32767.0F);
                    const int count = __float_as_int(value + rounder) - __float_as_int(rounder);
                    counts[j] = (present >> i & 1) == 0 ? 0 : count != 0 ? count : least_count(i);
                }
                *to++ = pack(counts);
            }
        }
    }

    static __device__ __forceinline__ void run(const Job& job, int block) {
        __shared__ std::array<std::array<uint4, octets + 1>, threads> turned;
        const int across = divide_up(job.in.channels, int{threads});
        const int first = block / across * run_samples;
        const int first_channel = block % across * threads;
        const auto own = static_cast<int>(threadIdx.x);
        __shared__ std::array<std::int16_t*, threads> places;
        const int row = first_channel + own < job.in.channels ? job.row_of[first_channel + own] : -1;
        places[own] = row < 0 ? nullptr : &job.out.from(first).row(row).at(0, 0);
        if (row >= 0) scale_run(job, first, first_channel + own, turned[own].data());
        __syncthreads();
        for (int c = own / octets; c < threads; c += threads / octets) {
            if (places[c] != nullptr) store(places[c] + std::ptrdiff_t{own % octets} * 8, turned[c][own % octets]);
        }
    }
};

}  // namespace hd::kernels::gpu
