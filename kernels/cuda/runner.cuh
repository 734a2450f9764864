#pragma once

#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/cuda/check.cuh"
#include "kernels/group/entry.hpp"

namespace hd::gpu {

/// Runs the algorithms of kernels/group/ on one GPU. See parallel.hpp there.
///
/// Each host thread has a non-blocking stream of high priority, and memory comes from a pool in stream order, so a
/// call neither waits for other work on the GPU nor holds it up. While a Runner lives, its GPU is the current one.
class Runner {
public:
    struct Free {
        cudaStream_t stream = nullptr;
        void operator()(void* address) const { cudaFreeAsync(address, stream); }
    };

    template <class T>
    using Array = std::unique_ptr<T[], Free>;  // NOLINT(*-avoid-c-arrays)

    template <class T>
    struct Reached {
        const T* data;
        Array<T> copy;
    };

    /// Serves Thrust's scratch memory.
    struct Allocator {
        using value_type = char;
        cudaMemPool_t pool = nullptr;
        cudaStream_t stream = nullptr;

        [[nodiscard]] char* allocate(std::size_t bytes) const;
        void deallocate(char* address, std::size_t /*bytes*/) const { Free{stream}(address); }
    };

    explicit Runner(int index);
    ~Runner();
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;

    [[nodiscard]] cudaStream_t stream() const { return memory_.stream; }
    auto policy() { return thrust::cuda::par_nosync(memory_).on(stream()); }

    template <class T>
    Array<T> array(std::size_t count) {
        return {reinterpret_cast<T*>(memory_.allocate(count * sizeof(T))), Free{stream()}};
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
    int index_;
    int previous_ = 0;
    Allocator memory_;
};

/// Returns job(runner), with Thrust's errors turned into DeviceError.
template <class Job>
auto run_on(int index, Job job) {
    try {
        Runner run(index);
        return job(run);
    } catch (const thrust::system_error& error) {
        check(static_cast<cudaError_t>(error.code().value()), "grouping");
        throw;
    }
}

}  // namespace hd::gpu
