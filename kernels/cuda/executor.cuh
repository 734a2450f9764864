#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/cuda/check.cuh"
#include "kernels/group/entry.hpp"

namespace hd::gpu {

inline constexpr unsigned each_threads = 256;

template <class Body>
__global__ void __launch_bounds__(each_threads) each_kernel(unsigned count, Body body) {
    const unsigned i = blockIdx.x * each_threads + threadIdx.x;
    if (i < count) body(static_cast<std::int32_t>(i));
}

/// Runs the algorithms of kernels/group/ on one GPU. See parallel.hpp there.
///
/// Each host thread has a non-blocking stream of high priority, and memory comes from a pool in stream order, so a
/// call neither waits for other work on the GPU nor holds it up. A GPU without pools, as some virtual ones are, gets
/// plain memory, and freeing that does wait. While an Executor lives, its GPU is the current one.
class Executor {
public:
    struct Free {
        cudaStream_t stream = nullptr;
        bool pooled = false;
        void operator()(void* address) const;
    };

    template <class T>
    using Array = std::unique_ptr<T[], Free>;  // NOLINT(*-avoid-c-arrays)

    template <class T>
    struct Reached {
        const T* data;
        Array<T> copy;
    };

    explicit Executor(int index);
    ~Executor();
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;

    [[nodiscard]] cudaStream_t stream() const { return stream_; }

    template <class Body>
    void each(std::int32_t count, const Body& body) {
        if (count <= 0) return;
        const auto size = static_cast<unsigned>(count);
        each_kernel<<<(size + each_threads - 1) / each_threads, each_threads, 0, stream_>>>(size, body);
        check(cudaGetLastError(), "grouping");
    }

    template <class T>
    Array<T> array(std::size_t count) {
        return {static_cast<T*>(allocate(count * sizeof(T))), Free{stream_, pool_ != nullptr}};
    }

    template <class T>
    Reached<T> reach(std::span<const T> values) {
        if (holds(index_, values.data())) return {values.data(), nullptr};
        auto moved = array<T>(values.size());
        copy(moved.get(), values.data(), values.size());
        return {moved.get(), std::move(moved)};
    }

    template <class T>
    void copy(T* to, const T* from, std::size_t count) {
        if (count == 0) return;
        check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream()), "grouping");
        check(cudaStreamSynchronize(stream()), "grouping");
    }

    void sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count);
    void scan(std::int32_t* values, std::int32_t count);

private:
    [[nodiscard]] void* allocate(std::size_t bytes) const;

    int index_;
    int previous_ = 0;
    cudaMemPool_t pool_ = nullptr;
    cudaStream_t stream_ = nullptr;
};

}  // namespace hd::gpu
