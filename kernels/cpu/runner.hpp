#pragma once

#include <thrust/system/tbb/execution_policy.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

namespace hd::cpu {

/// Runs the algorithms of kernels/group/ on the threads of the caller's oneTBB arena. See parallel.hpp there.
struct Runner {
    template <class T>
    using Array = std::unique_ptr<T[]>;  // NOLINT(*-avoid-c-arrays)

    template <class T>
    struct Reached {
        const T* data;
    };

    static auto policy() { return thrust::tbb::par; }

    template <class T>
    static Array<T> array(std::size_t count) {
        return std::make_unique_for_overwrite<T[]>(count);  // NOLINT(*-avoid-c-arrays)
    }

    template <class T>
    static Reached<T> reach(std::span<const T> values) {
        return {values.data()};
    }

    template <class T>
    static void copy(T* to, const T* from, std::size_t count) {
        std::copy_n(from, count, to);
    }

    static void sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count);
    static void scan(std::int32_t* values, std::int32_t count);
};

}  // namespace hd::cpu
