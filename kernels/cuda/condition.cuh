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

__global__ void find_missing(const __grid_constant__ Spectra in) {
    const int t = thread_x();
    if (t < in.samples) in.missing[t] = is_missing(in, t) ? 1 : 0;
}

/// Grid: chunks, channels.
template <bool Plain>
__global__ void measure_chunks(const __grid_constant__ Spectra in, const __grid_constant__ ChunkTables out) {
    const int channel = thread_y();
    if (channel >= in.channels) return;
    const auto chunk = static_cast<int>(blockIdx.x);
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

/// Grid: chunks, channels. It leaves its results in four tables that track() writes over.
__global__ void find_usual(const __grid_constant__ Tracker state, const __grid_constant__ ChunkTables chunks,
                           int slot) {
    const int channel = thread_y();
    if (channel >= state.channels) return;
    const auto k = static_cast<int>(blockIdx.x);
    const std::int64_t at = static_cast<std::int64_t>(k) * state.channels + channel;
    const Usual usual = usual_at(past_of(state, chunks, k, (slot + k) % Tracker::history), channel);
    chunks.base[at] = usual.mean;
    chunks.scale[at] = usual.variance;
    chunks.slope[at] = usual.spread;
    chunks.unrest[at] = usual.variance_spread;
}

/// A channel's chunks must be taken in turn, so a thread loads several at once rather than wait for each.
__global__ void track(const __grid_constant__ Tracker state, const __grid_constant__ ChunkTables chunks, int count,
                      int slot) {
    const int channel = thread_x();
    if (channel >= state.channels) return;
    constexpr int together = 8;
    Running running = Running::of(state, channel);
    for (int first = 0; first < count; first += together) {
        std::array<ChunkMoments, together> seen;  // written next
        HD_UNROLL
        for (int j = 0; j < together; ++j) {
            const std::int64_t at = static_cast<std::int64_t>(lesser(first + j, count - 1)) * state.channels + channel;
            seen[j] = {chunks.mean[at],
                       chunks.variance[at],
                       {chunks.base[at], chunks.scale[at], chunks.slope[at], chunks.unrest[at]}};
        }
        HD_UNROLL
        for (int j = 0; j < together; ++j) {
            const int k = first + j;
            if (k < count) track_channel(state, chunks, k, (slot + k) % Tracker::history, channel, seen[j], running);
        }
    }
    running.store(state, channel);
}

/// Grid: chunks, channels.
__global__ void judge(const __grid_constant__ ChunkTables chunks, int channels, bool clean) {
    if (thread_y() < channels) judge_channel(chunks, channels, clean, static_cast<int>(blockIdx.x), thread_y());
}

__global__ void build_slow_levels(const __grid_constant__ SlowLevels slow, const __grid_constant__ ChunkTables chunks,
                                  int count, int blank) {
    if (thread_x() >= slow.channels) return;
    for (int k = 0; k < count + blank; ++k) add_to_slow_levels(slow, chunks, count, k, thread_x());
}

/// Samples of one channel that a thread of normalise() writes. They never straddle a chunk or the end of a ring.
inline constexpr int normalised_run = 64;

/// Grid: runs, channels.
template <bool Plain>
__global__ void normalise(const __grid_constant__ Spectra in, const __grid_constant__ ChunkTables chunks,
                          const int* row_of, const Rows out) {
    const int channel = thread_y();
    if (channel >= in.channels || row_of[channel] < 0) return;
    const int first = static_cast<int>(blockIdx.x) * normalised_run;
    const std::int64_t at = static_cast<std::int64_t>(first / in.chunk) * in.channels + channel;
    const float scale = chunks.scale[at];
    const Blank blank = chunks.blank[at];
    const float sign = dither_sign(row_of[channel]);
    auto* to = reinterpret_cast<uint4*>(out.row(row_of[channel]) + out.place(first));
    for (int t = first; t < first + normalised_run; t += 16) {
        const float base = chunks.base[at] + chunks.slope[at] * ramp(t & (in.chunk - 1));
        std::array<float, 16> values{};
        const int present = scale > 0 ? read_strip<Plain>(in, t, channel, 0, values) : 0;
        HD_UNROLL
        for (int half = 0; half < 2; ++half) {
            Octet counts{};
            HD_UNROLL
            for (int j = 0; j < 8; ++j) {
                const int i = 8 * half + j;
                const int count = saturate(__float2int_rn(values[i] * scale + (base + sign * dither_step(i))));
                const bool live = (present >> i & 1) != 0 && !blank.holds((t & (in.chunk - 1)) + i, values[i]);
                counts[j] = !live ? 0 : count != 0 ? count : least_count(i);
            }
            *to++ = pack(counts);
        }
    }
}

}  // namespace hd::kernels::gpu
