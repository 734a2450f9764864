// The hottest loops of k-means and t-SNE; kernels/group/twins.hpp says what they compute.

#include <cmath>

#include "kernels/cuda/executor.cuh"
#include "kernels/group/twins.hpp"

namespace hd::gpu {
namespace {

using group::Index;
using group::Rows;

constexpr int threads = 128;
constexpr int tile = 16;  ///< targets that a thread meets at once
constexpr int slab = 16;  ///< columns of a block's points that shared memory holds

unsigned blocks_for(std::size_t count, int per_block) { return (count + per_block - 1) / per_block; }

/// Lays the targets out as [tile][dimension][16]. Those past the end are infinitely far away.
__global__ void make_tiles(Rows targets, std::size_t size, float* tiles) {
    const std::size_t j = blockIdx.x * std::size_t{threads} + threadIdx.x;
    if (j >= size) return;
    const auto row = static_cast<Index>(j / tile / targets.dimensions * tile + j % tile);
    tiles[j] = row < targets.count ? targets[row][j / tile % targets.dimensions] : INFINITY;
}

Executor::Array<float> tiles_of(Executor& exec, Rows targets) {
    const std::size_t size = std::size_t{blocks_for(targets.count, tile)} * tile * targets.dimensions;
    auto tiles = exec.array<float>(size);
    make_tiles<<<blocks_for(size, threads), threads, 0, exec.stream()>>>(targets, size, tiles.get());
    return tiles;
}

/// The p-th of a thread's `Own` points.
template <int Own>
__device__ Index own_point(int p) {
    return static_cast<Index>((blockIdx.x * threads + threadIdx.x) * Own + p);
}

// Calls visit(p, target, squared distance) for each of a thread's points and every target, in rising order.
//
// A thread keeps Own * 16 sums in registers. For each column it reads its points' values from shared memory and 16
// targets' values, the same for the whole warp, from the cache: with Own = 4, five loads feed 128 operations.
template <int Own, class Visit>
__device__ void meet_targets(Rows points, const float* __restrict__ tiles, Index targets, Visit visit) {
    constexpr int held = Own * threads;
    __shared__ __align__(16) float values[slab][held + 4];  // the spare words spread a warp's stores over the banks
    const int dimensions = points.dimensions;
    for (Index first = 0; first < targets; first += tile) {
        float sums[Own][tile] = {};
        for (int base = 0; base < dimensions; base += slab) {
            const int columns = min(slab, dimensions - base);
            if (first == 0 || dimensions > slab) {
                __syncthreads();
                const int column = static_cast<int>(threadIdx.x) % slab;
                const int source = base + min(column, columns - 1);
#pragma unroll 16
                for (int step = 0; step < held; step += threads / slab) {
                    const int row = step + static_cast<int>(threadIdx.x) / slab;
                    values[column][row] =
                        points[min(static_cast<Index>(blockIdx.x) * held + row, points.count - 1)][source];
                }
                __syncthreads();
            }
            const auto* others =
                reinterpret_cast<const float4*>(tiles + static_cast<std::size_t>(first) * dimensions) + base * tile / 4;
            const auto add_column = [&](int d) {
                float other[tile];
#pragma unroll
                for (int t = 0; t < tile; t += 4) {
                    const float4 four = __ldg(others + (d * tile + t) / 4);
                    other[t] = four.x;
                    other[t + 1] = four.y;
                    other[t + 2] = four.z;
                    other[t + 3] = four.w;
                }
#pragma unroll
                for (int p = 0; p < Own; ++p) {
                    const float value = values[d][threadIdx.x * Own + p];
#pragma unroll
                    for (int t = 0; t < tile; ++t) sums[p][t] = fmaf(value - other[t], value - other[t], sums[p][t]);
                }
            };
            if (columns == slab) {
#pragma unroll
                for (int d = 0; d < slab; ++d) add_column(d);
            } else {
#pragma unroll 1
                for (int d = 0; d < columns; ++d) add_column(d);
            }
        }
#pragma unroll
        for (int t = 0; t < tile; ++t) {
#pragma unroll
            for (int p = 0; p < Own; ++p) visit(p, first + t, sums[p][t]);
        }
    }
}

constexpr int own_points = 4;

__global__ void __launch_bounds__(threads, 4)
    nearest_kernel(Rows points, const float* tiles, Index k, Index* labels, float* distances) {
    float least[own_points];
    Index label[own_points] = {};
    for (float& value : least) value = group::Neighbours::unlimited;
    meet_targets<own_points>(points, tiles, k, [&](int p, Index centre, float squared) {
        label[p] = squared < least[p] ? centre : label[p];
        least[p] = fminf(least[p], squared);
    });
#pragma unroll
    for (int p = 0; p < own_points; ++p) {
        const Index i = own_point<own_points>(p);
        if (i >= points.count) return;
        labels[i] = label[p];
        distances[i] = least[p];
    }
}

__device__ __noinline__ float take(group::Neighbours neighbours, float squared, Index j) {
    return neighbours.take(squared, j);
}

__global__ void __launch_bounds__(threads)
    neighbours_kernel(Rows points, const float* tiles, int k, group::Key* heaps) {
    const Index i = own_point<1>(0);
    const group::Neighbours neighbours{heaps + static_cast<std::size_t>(min(i, points.count)) * k, k};
    float limit = i < points.count ? group::Neighbours::unlimited : 0;
    meet_targets<1>(points, tiles, points.count, [&](int /*p*/, Index j, float squared) {
        if (squared < limit && j != i) limit = take(neighbours, squared, j);
    });
}

/// A warp walks the tree as one: a cell is opened for all its points if any of them is too near.
__global__ void repel_kernel(const group::Cell* __restrict__ cells, const Index* root, const group::Place* places,
                             Index count, group::Repulsion* repulsions) {
    const Index i = own_point<1>(0);
    const group::Place own = places[min(i, count - 1)];
    group::Repulsion sum{};
    for (Index at = *root; at >= 0;) {
        const group::Cell cell = cells[at];
        const float x = own.x - cell.x;
        const float y = own.y - cell.y;
        const float squared = fmaf(x, x, y * y);
        if (__any_sync(~0U, static_cast<int>(squared < cell.near)) != 0) {
            at = cell.inside;
            continue;
        }
        const float q = __frcp_rn(1 + squared);
        const float weight = q * cell.mass;
        sum = {fmaf(weight * q, x, sum.x), fmaf(weight * q, y, sum.y), sum.sum + weight};
        at = cell.next;
    }
    if (i < count) repulsions[i] = sum;
}

}  // namespace

void nearest_centres(Executor& exec, Rows points, Rows centres, Index* labels, float* distances) {
    const auto tiles = tiles_of(exec, centres);
    nearest_kernel<<<blocks_for(points.count, own_points * threads), threads, 0, exec.stream()>>>(
        points, tiles.get(), centres.count, labels, distances);
    check(cudaGetLastError(), "finding the nearest centres");
}

void find_neighbours(Executor& exec, Rows points, int k, group::Key* heaps) {
    const auto tiles = tiles_of(exec, points);
    check(cudaMemsetAsync(heaps, 0xFF, sizeof(group::Key) * points.count * k, exec.stream()), "finding neighbours");
    neighbours_kernel<<<blocks_for(points.count, threads), threads, 0, exec.stream()>>>(points, tiles.get(), k, heaps);
    check(cudaGetLastError(), "finding neighbours");
}

void repel(Executor& exec, const group::Cell* cells, const Index* root, const group::Place* places, Index count,
           group::Repulsion* repulsions) {
    repel_kernel<<<blocks_for(count, threads), threads, 0, exec.stream()>>>(cells, root, places, count, repulsions);
    check(cudaGetLastError(), "embedding");
}

}  // namespace hd::gpu
