#pragma once

// Work on rings of rows on the GPU. Unless a kernel says otherwise, its grid is rows by octets of time.

#include "kernels/backend.hpp"
#include "kernels/cuda/octet.cuh"

namespace hd::kernels::gpu {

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

__global__ void halve(const Halving step) {
    if (8 * thread_y() < step.count) halve_octet(step, static_cast<int>(blockIdx.x), 8 * thread_y());
}

/// Levels too short to be worth a launch each.
struct ShortHalvings {
    std::array<Halving, 24> steps;
    int count;
};

/// A block takes one row through all the levels.
__global__ void halve_short(const __grid_constant__ ShortHalvings levels) {
    for (int level = 0; level < levels.count; ++level) {
        const Halving& step = levels.steps[level];
        for (auto i = static_cast<int>(8 * threadIdx.x); i < step.count; i += static_cast<int>(8 * blockDim.x)) {
            halve_octet(step, static_cast<int>(blockIdx.x), i);
        }
        __syncthreads();
    }
}

/// Grid: rows, samples.
__global__ void zero(const Rows data, int samples) {
    if (thread_y() < samples) data.at(static_cast<int>(blockIdx.x), thread_y()) = 0;
}

/// Grid: cuts, and as many blocks as share each. A thread takes one bin of one row through all its channels.
__global__ void cut(const Cut* cuts, const double* delay, CutSums* out) {
    const Cut job = cuts[blockIdx.x];
    const CoarseLayout layout = job.layout;
    for (int cell = thread_y(); cell < job.rows() * job.bins; cell += static_cast<int>(gridDim.y * blockDim.x)) {
        const int bin = cell % job.bins;
        const int first = job.first_channel + cell / job.bins * job.per;
        CutSums sums{};
        for (int channel = first; channel < lesser(first + job.per, job.end_channel); ++channel) {
            const int slice = layout.slice_of(channel);
#pragma unroll 4
            for (int r = channel * layout.per; r < lesser((channel + 1) * layout.per, layout.rows); ++r) {
                const int i = job.start(delay[r]) + bin;
                if (i < 0 || i >= job.valid) continue;
                const int at = job.weights.place(i);
                add_to_cut(job.in.at(r, i), job.projects * job.lasting.row(channel)[at], job.baselines.row(slice)[at],
                           job.weights.row(channel)[at], sums.plain, sums.count, sums.clean, sums.weight);
            }
        }
        out[job.out + cell] = sums;
    }
}

}  // namespace hd::kernels::gpu
