#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace hd::cpu {

/// Runs the algorithms of kernels/group/ on the threads of the caller's oneTBB arena. See parallel.hpp there.
struct Executor {
    template <class T>
    using Array = std::unique_ptr<T[]>;  // NOLINT(*-avoid-c-arrays)

    template <class T>
    struct Reached {
        const T* data;
    };

    template <class Body>
    static void each(std::int32_t count, const Body& body) {
        share_out(count, [&body](std::int32_t begin, std::int32_t end) {
            const Body own = body;  // no store can change a copy, so what it captured stays in registers
            for (std::int32_t i = begin; i < end; ++i) own(i);
        });
    }

    /// Calls body(begin, end) in parallel, for stretches that together make 0 to `count`.
    static void share_out(std::int32_t count, const std::function<void(std::int32_t, std::int32_t)>& body);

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
