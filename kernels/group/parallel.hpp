#pragma once

// What the algorithms of this folder share. Each is a template over an executor, cpu::Executor or gpu::Executor:
//
//     exec.each(n, body)            calls body(0) to body(n - 1) in parallel; they may still be queued on return
//     exec.array<T>(n)              owns n unset values in its memory; get() is their address
//     exec.reach(span)              the caller's values, copied only if the executor cannot read them where they are
//     exec.copy(to, from, n)        between any two of its memory and the host's; the host's is free on return
//     exec.sort(keys, values, n)    of 64-bit keys with 32-bit values; values of equal keys that rise stay in order
//     exec.scan(values, n)          replaces each 32-bit value with the sum of those before it

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/group/twins.hpp"
#include "kernels/portable.hpp"

// HD_LAMBDA marks a lambda that only an executor calls.
#ifdef __CUDACC__
#include <cuda/atomic>
#define HD_LAMBDA __device__
#else
#include <atomic>
#define HD_LAMBDA
#endif

namespace hd::group {

template <class Executor, class T>
using Array = typename Executor::template Array<T>;

HD_BOTH Index chunks_of(Index count, Index size) { return (count + size - 1) / size; }

template <class Executor, class T>
Array<Executor, T> filled(Executor& exec, Index count, T value) {
    auto array = exec.template array<T>(count);
    T* to = array.get();
    exec.each(count, [=] HD_LAMBDA(Index i) { to[i] = value; });
    return array;
}

template <class Executor, class T>
std::vector<T> fetch(Executor& exec, const T* from, std::size_t count) {
    std::vector<T> values(count);
    exec.copy(values.data(), from, count);
    return values;
}

template <class Executor, class T>
Array<Executor, T> upload(Executor& exec, const std::vector<T>& values) {
    auto array = exec.template array<T>(values.size());
    exec.copy(array.get(), values.data(), values.size());
    return array;
}

template <class T>
HD_BOTH T square(T value) {
    return value * value;
}

// For numbers that are not NaN: one instruction on either device.
#ifdef __CUDA_ARCH__
HD_BOTH float least(float a, float b) { return fminf(a, b); }
HD_BOTH float most(float a, float b) { return fmaxf(a, b); }
#else
HD_BOTH float least(float a, float b) { return a < b ? a : b; }
HD_BOTH float most(float a, float b) { return a > b ? a : b; }
#endif

/// The n-th number of a seeded sequence, which threads can read in any order: the mixer of SplitMix64.
HD_BOTH Key random_bits(Key seed, Key n) {
    Key bits = seed * 0xD1342543DE82EF95U + (n + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27U) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31U;
}

/// In [0, 1).
HD_BOTH double random_share(Key seed, Key n) { return static_cast<double>(random_bits(seed, n) >> 11U) * 0x1p-53; }

#ifdef __CUDACC__
constexpr auto relaxed = ::cuda::memory_order_relaxed;
constexpr auto acquire_release = ::cuda::memory_order_acq_rel;
template <class T>
using Atomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_device>;
#else
constexpr auto relaxed = std::memory_order_relaxed;
constexpr auto acquire_release = std::memory_order_acq_rel;
template <class T>
using Atomic = std::atomic_ref<T>;
#endif

template <class T>
HD_BOTH Atomic<T> atomic(T& value) {
    return Atomic<T>(value);
}

template <class T>
HD_BOTH T peek(T& value) {
    return atomic(value).load(relaxed);
}

template <class T>
HD_BOTH void poke(T& value, T to) {
    atomic(value).store(to, relaxed);
}

/// Makes `value` at most `to`; true if that changed it. Reading first keeps threads from queueing on one address.
template <class T>
HD_BOTH bool lower(T& value, T to) {
#ifdef __CUDACC__
    return to < peek(value) && to < atomic(value).fetch_min(to, relaxed);
#else
    T held = peek(value);
    while (to < held && !atomic(value).compare_exchange_weak(held, to, relaxed)) {
    }
    return to < held;
#endif
}

/// The end of the chain that starts at `i`. Every link on the way jumps to its successor's target, so all chains
/// together cost O(N log N) in any order. Threads may race: each writes only a link further along the same chain.
HD_BOTH Index trace(Index* links, Index i) {
    for (Index next = peek(links[i]);;) {
        const Index after = peek(links[next]);
        if (after == next) return next;
        poke(links[i], after);
        i = next;
        next = after;
    }
}

/// Links the later of two chains' ends to the earlier. Threads may race.
HD_BOTH void unite(Index* links, Index a, Index b) {
    for (;;) {
        a = trace(links, a);
        b = trace(links, b);
        if (a == b) return;
        Index later = a > b ? a : b;
        if (atomic(links[later]).compare_exchange_strong(later, a > b ? b : a, relaxed)) return;
    }
}

/// An integer that sorts as the float does.
HD_BOTH std::uint32_t ordered(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value + 0.0F);
    return (bits >> 31U) != 0 ? ~bits : bits | 0x80000000U;
}

HD_BOTH float unordered(std::uint32_t bits) {
    return std::bit_cast<float>((bits >> 31U) != 0 ? bits & 0x7FFFFFFFU : ~bits);
}

/// Moves bit i to bit 2i.
HD_BOTH Key spread_bits(std::uint32_t value) {
    Key bits = value;
    bits = (bits | bits << 16U) & 0x0000FFFF0000FFFFU;
    bits = (bits | bits << 8U) & 0x00FF00FF00FF00FFU;
    bits = (bits | bits << 4U) & 0x0F0F0F0F0F0F0F0FU;
    bits = (bits | bits << 2U) & 0x3333333333333333U;
    return (bits | bits << 1U) & 0x5555555555555555U;
}

template <class T>
struct Range {
    T low;
    T high;

    HD_BOTH friend Range operator|(Range a, Range b) {
        return {a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
    }
};

}  // namespace hd::group
