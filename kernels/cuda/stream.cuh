#pragma once

#include <cstddef>
#include <memory>

#include "kernels/cuda/check.cuh"

namespace hd::kernels::gpu {

using hd::gpu::check;

/// Makes `gpu` the calling thread's.
inline void select(int gpu) { check(cudaSetDevice(gpu), "being selected"); }

class Stream {
public:
    Stream(int gpu, bool urgent) : gpu_(gpu) {
        select(gpu);
        check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, urgent ? -1 : 0), "creating a stream");
        check(cudaEventCreateWithFlags(&alarm_, cudaEventBlockingSync | cudaEventDisableTiming), "creating an event");
    }
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream() {
        cudaEventDestroy(alarm_);
        cudaStreamDestroy(stream_);
    }

    [[nodiscard]] cudaStream_t get() const {
        select(gpu_);
        return stream_;
    }
    /// Asleep, since many more threads may wait than there are cores.
    void wait() const {
        check(cudaEventRecord(alarm_, get()), "searching");
        check(cudaEventSynchronize(alarm_), "searching");
    }
    void send(void* to, const void* from, std::size_t bytes) const {
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, get()), "copying");
    }

private:
    int gpu_;
    cudaStream_t stream_ = nullptr;
    cudaEvent_t alarm_ = nullptr;
};

/// Host memory that kernels can read and write.
inline std::shared_ptr<std::byte> pin(int gpu, std::size_t bytes) {
    select(gpu);
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), "pinning host memory");
    return {static_cast<std::byte*>(memory), cudaFreeHost};
}

inline std::shared_ptr<std::byte> reserve(int gpu, std::size_t bytes) {
    select(gpu);
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "reserving memory");
    return {static_cast<std::byte*>(memory), cudaFree};
}

}  // namespace hd::kernels::gpu
