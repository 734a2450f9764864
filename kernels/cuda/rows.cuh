#pragma once

// Work on rings of rows on the GPU. Unless a kernel says otherwise, its grid is rows by octets of time.

#include "kernels/backend.hpp"
#include "kernels/cuda/octet.cuh"
#include "kernels/interference.hpp"

namespace hd::kernels::gpu {

__global__ void sum_rows(const Rows in, int rows, int per, int gain, const Rows out, int samples) {
    const auto row = static_cast<int>(blockIdx.x);
    const int i = 8 * thread_y();
    if (i >= samples) return;
    const int at = in.place(i);
    Octet sums{};
#pragma unroll 4
    for (int r = row * per; r < lesser((row + 1) * per, rows); ++r) add(sums, load(in.row(r) + at));
    store(out.row(row) + out.place(i), pack_with_gain(sums, gain));
}

__device__ __forceinline__ void halve_octet(const Halving& step, int row, int i) {
    const std::int16_t* from = step.in.row(row) + step.in.place(2 * i);
    const uint4 low = load(from);
    const uint4 high = load(from + 8);
    const std::array words{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Octet sums{};
    HD_UNROLL
    for (int j = 0; j < 8; ++j) sums[j] = __dp2a_lo(static_cast<int>(words[j]), 0x101, 0);
    store(step.out.row(row) + step.out.place(i), pack_with_gain(sums, pair_gain));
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

__global__ void subtract(const Rows data, int rows, const CommonLevel level, int samples) {
    const auto row = static_cast<int>(blockIdx.x);
    const int i = 8 * thread_y();
    if (i >= samples) return;
    const int gain = CommonLevel::gain(level.share[static_cast<std::int64_t>(i / level.chunk) * rows + row]);
    std::int16_t* at = data.row(row) + data.place(i);
    Octet values{};
    Octet levels{};
    add(values, load(at));
    add(levels, load(level.level + i));
    HD_UNROLL
    for (int j = 0; j < 8; ++j) {
        values[j] -= (apply_gain(levels[j], gain) + CommonLevel::dither(row)) >> CommonLevel::level_bits;
    }
    store(at, pack_with_gain(values, 0));
}

/// Grid: rectangles, and as many blocks as share the rows of each. A warp takes a row.
__global__ void zero(const Rows data, const Rectangle* rectangles) {
    const Rectangle area = rectangles[blockIdx.x];
    const auto warps = static_cast<int>(gridDim.y * blockDim.x / warp_size);
    for (int r = area.first_row + thread_y() / warp_size; r < area.end_row; r += warps) {
        for (int i = area.first + thread_y() % warp_size; i < area.end; i += warp_size) data.row(r)[data.place(i)] = 0;
    }
}

/// Grid: rows, octets of level 0. A thread goes on up the levels for as long as they reach its octet.
__global__ void find_bursts(const __grid_constant__ BurstScan scan, const List<Burst> found) {
    const auto row = static_cast<int>(blockIdx.x);
    const int first = 8 * thread_y();
    for (int level = 0; level <= scan.top && first < scan.samples >> level; ++level) {
        const Rows& cells = scan.levels[level];
        const int end = lesser(first + 8, scan.samples >> level);
        unsigned passed = 0;
        HD_UNROLL
        for (int j = 0; j < 8; ++j) {
            passed |= (abs(cells.at(row, first + j) + cells.at(row, first + j + 1)) > BurstScan::gate ? 1U : 0U) << j;
        }
        for (; passed != 0; passed &= passed - 1) {
            const int cell = first + __ffs(static_cast<int>(passed)) - 1;
            Burst burst{};
            if (cell < end && examine_burst(scan, level, row, cell, burst)) found.push(burst);
        }
    }
}

/// Grid: cells, levels.
__global__ void find_impulses(const __grid_constant__ Scan scan, const List<ImpulseSeed> found) {
    const auto level = static_cast<int>(blockIdx.y);
    const int cell = thread_x();
    if (cell < scan.samples >> level && is_impulse_seed(scan, level, cell)) found.push({level, cell});
}

/// A warp's share of a cut.
inline constexpr int cut_rows = 32;
inline constexpr int cut_bins = 4 * warp_size;

constexpr int cut_shares(const Cut& cut) {
    return cut.out_rows() * divide_up(cut.per, cut_rows) * divide_up(cut.bins, cut_bins);
}

/// Grid: cuts, and as many blocks as share each. `out` begins as zeros.
__global__ void cut(const Cut* cuts, const double* delay, std::int32_t* out) {
    const Cut job = cuts[blockIdx.x];
    const int across = divide_up(job.bins, int{cut_bins});
    const int slices = divide_up(job.per, int{cut_rows});
    const auto warps = static_cast<int>(gridDim.y * blockDim.x / warp_size);
    for (int share = thread_y() / warp_size; share < cut_shares(job); share += warps) {
        const int bin = share % across * cut_bins + thread_y() % warp_size;
        const int out_row = share / across / slices;
        const int first_row = job.first_row + out_row * job.per + share / across % slices * cut_rows;
        const int end_row = lesser(lesser(first_row + cut_rows, job.first_row + (out_row + 1) * job.per), job.end_row);
        std::array<int, cut_bins / warp_size> sums{};
#pragma unroll 4
        for (int r = first_row; r < end_row; ++r) {
            const int start = job.start(delay != nullptr ? delay[r] : 0) + bin;
            HD_UNROLL
            for (int j = 0; j < cut_bins / warp_size; ++j) {
                const int i = start + j * warp_size;
                if (i >= 0 && i < job.valid && bin + j * warp_size < job.bins) sums[j] += job.rows.at(r, i);
            }
        }
        HD_UNROLL
        for (int j = 0; j < cut_bins / warp_size; ++j) {
            if (sums[j] != 0)
                atomicAdd(&out[job.out + std::int64_t{out_row} * job.bins + bin + std::int64_t{j} * warp_size],
                          sums[j]);
        }
    }
}

}  // namespace hd::kernels::gpu
