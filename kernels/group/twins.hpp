#pragma once

// Plain views that the algorithms share with the hand-written loops of kernels/cpu/ and kernels/cuda/.

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/portable.hpp"

namespace hd::group {

using Index = std::int32_t;
using Key = std::uint64_t;
constexpr Key no_key = ~Key{0};

/// Points in an executor's memory.
struct Rows {
    const float* values;
    Index count;
    int dimensions;

    HD_BOTH const float* operator[](Index i) const { return values + static_cast<std::size_t>(i) * dimensions; }
};

/// The nearest points met so far, as a heap with the farthest first. It starts as no_key.
struct Neighbours {
    Key* heap;  ///< the bits of a squared distance, then an index
    int size;

    HD_BOTH static float distance(Key key) { return std::bit_cast<float>(static_cast<std::uint32_t>(key >> 32U)); }

    /// Replaces the farthest. Returns the squared distance that the next must be below.
    [[nodiscard]] HD_BOTH float take(float squared, Index index) const {
        const Key key = Key{std::bit_cast<std::uint32_t>(squared)} << 32U | static_cast<Key>(index);
        int at = 0;
        for (int child = 1; child < size; child = 2 * at + 1) {
            if (child + 1 < size && heap[child + 1] > heap[child]) ++child;
            if (heap[child] <= key) break;
            heap[at] = heap[child];
            at = child;
        }
        heap[at] = key;
        return heap[0] == no_key ? unlimited : distance(heap[0]);
    }

    static constexpr float unlimited = 3e38F;
};

/// A point of a t-SNE map.
struct alignas(8) Place {
    float x, y;
};

/// A cell of the map's tree, or a single point. A walk goes on to `inside` or, past the cell, to `next`; -1 ends it.
struct alignas(16) Cell {
    float x, y;  ///< the centre of mass
    float mass;
    float near;  ///< a point at a squared distance below this must look inside
    Index inside, next;
};

/// For one point, with q = 1 / (1 + distance^2) to each point of the map, itself included.
struct alignas(16) Repulsion {
    float x, y;  ///< the sum of q^2 * (own place - other's place)
    float sum;   ///< of q
};

}  // namespace hd::group

// The twins. Each takes its executor, and addresses in that executor's memory.
//
// nearest_centres   for each point the first of the nearest centres, and the squared distance to it
// find_neighbours   heaps[point][k]: the k nearest other points, k < count
// repel             walks the cells from *root for each place. Neighbours in `places` share a walk

namespace hd::cpu {

struct Executor;
void nearest_centres(Executor& exec, group::Rows points, group::Rows centres, group::Index* labels, float* distances);
void find_neighbours(Executor& exec, group::Rows points, int k, group::Key* heaps);
void repel(Executor& exec, const group::Cell* cells, const group::Index* root, const group::Place* places,
           group::Index count, group::Repulsion* repulsions);

}  // namespace hd::cpu

namespace hd::gpu {

class Executor;
void nearest_centres(Executor& exec, group::Rows points, group::Rows centres, group::Index* labels, float* distances);
void find_neighbours(Executor& exec, group::Rows points, int k, group::Key* heaps);
void repel(Executor& exec, const group::Cell* cells, const group::Index* root, const group::Place* places,
           group::Index count, group::Repulsion* repulsions);

}  // namespace hd::gpu
