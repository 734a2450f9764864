#pragma once

#include <cuda_runtime.h>

#include <string>

#include "hd/error.hpp"

namespace hd::gpu {

/// Throws DeviceError if a CUDA call failed. `doing` completes "while ...".
inline void check(cudaError_t status, const char* doing) {
    if (status == cudaSuccess) return;
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        throw MemoryError(std::string("The GPU ran out of memory while ") + doing +
                          ". Lower --gpu-memory or --dm-max, or use --device cpu.");
    }
    throw DeviceError(std::string("The GPU failed while ") + doing + ": " + cudaGetErrorString(status) +
                      ". Check it with nvidia-smi, or use --device cpu.");
}

}  // namespace hd::gpu
