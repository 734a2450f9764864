#pragma once

// A thread works on eight successive 16-bit samples, which is one 16-byte access, and sums them in 32 bits.

#include <array>

#include "kernels/rows.hpp"

namespace hd::kernels::gpu {

using Octet = std::array<int, 8>;

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = ~0U;

/// The base of a kernel (see launcher.cuh).
template <int Threads, int Resident = 1>
struct Blocks {
    static constexpr int threads = Threads;
    static constexpr int resident = Resident;
};

/// The base of a kernel whose threads each run item(job, row, column), over rows(job) by columns(job).
template <class Kernel, int Threads>
struct EachItem : Blocks<Threads> {  // NOLINT(bugprone-crtp-constructor-accessibility): it has no objects
    template <class Job>
    static int blocks(const Job& job) {
        return divide_up(Kernel::rows(job) * Kernel::columns(job), Threads);
    }
    template <class Job>
    static __device__ __forceinline__ void run(const Job& job, int block) {
        const unsigned item = block * Threads + threadIdx.x;
        const unsigned columns = Kernel::columns(job);
        if (item < Kernel::rows(job) * columns) Kernel::item(job, item / columns, item % columns);
    }
};

/// A block's one `T` in shared memory, where nothing can have a constructor.
template <class T>
__device__ __forceinline__ T& in_shared() {
    __shared__ std::array<uint4, divide_up(sizeof(T), sizeof(uint4))> storage;
    return *reinterpret_cast<T*>(storage.data());
}

__device__ __forceinline__ uint4 load(const std::int16_t* at) { return *reinterpret_cast<const uint4*>(at); }
__device__ __forceinline__ void store(std::int16_t* at, uint4 value) { *reinterpret_cast<uint4*>(at) = value; }
/// The values must fit 8 bits.
__device__ __forceinline__ void store(std::int8_t* at, uint4 value) {
    *reinterpret_cast<uint2*>(at) = {__byte_perm(value.x, value.y, 0x6420), __byte_perm(value.z, value.w, 0x6420)};
}

/// The values must fit 16 bits.
__device__ __forceinline__ uint4 pack(const Octet& v) {
    return {__byte_perm(v[0], v[1], 0x5410), __byte_perm(v[2], v[3], 0x5410), __byte_perm(v[4], v[5], 0x5410),
            __byte_perm(v[6], v[7], 0x5410)};
}

/// The signed sample in a half of a word. A dot product with (1, 0) or (0, 1) picks, widens and adds in one step.
__device__ __forceinline__ int half_of(unsigned word, int half, int plus = 0) {
    return __dp2a_lo(static_cast<int>(word), half == 0 ? 1 : 0x100, plus);
}

__device__ __forceinline__ void add(Octet& sums, uint4 octet) {
    const std::array words{octet.x, octet.y, octet.z, octet.w};
    HD_UNROLL
    for (int i = 0; i < 8; ++i) sums[i] = half_of(words[i / 2], i % 2, sums[i]);
}

/// Appends to a list that may be too short; the count goes on regardless.
template <class T>
struct List {
    T* items;
    int* count;
    int capacity;

    __device__ void push(const T& item) const {
        const int at = atomicAdd(count, 1);
        if (at < capacity) items[at] = item;
    }
};

}  // namespace hd::kernels::gpu
