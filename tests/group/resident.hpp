#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hd/device.hpp"

#ifdef HODR_WITH_CUDA
#include "kernels/cuda/check.cuh"
#endif

/// Values in the memory of a device: a copy on a GPU, or the caller's own vector for the CPU.
template <class T>
struct Resident {
    std::span<const T> values;
    std::shared_ptr<void> owner;

    Resident(const std::vector<T>& host, [[maybe_unused]] hd::Device device) : values(host) {
#ifdef HODR_WITH_CUDA
        if (!device.is_cuda()) return;
        void* address = nullptr;
        hd::gpu::check(cudaMalloc(&address, values.size_bytes()), "reserving memory");
        owner.reset(address, cudaFree);
        hd::gpu::check(cudaMemcpy(address, host.data(), values.size_bytes(), cudaMemcpyHostToDevice), "copying");
        hd::gpu::check(cudaDeviceSynchronize(), "copying");
        values = {static_cast<const T*>(address), host.size()};
#endif
    }
};
