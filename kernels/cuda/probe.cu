#include "kernels/cuda/probe.hpp"

#include "kernels/cuda/check.cuh"

namespace hd::gpu {
namespace {

__global__ void nothing() {}

}  // namespace

std::string why_unusable(int index) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
        return "the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) + "." +
               std::to_string(driver % 1000 / 10) + ", and hodr needs 13.0 (driver 580 or later)";
    }
    if (status == cudaSuccess && index >= count) {
        return "there is no GPU " + std::to_string(index) + ": this machine has " + std::to_string(count);
    }
    if (status == cudaSuccess) status = cudaSetDevice(index);
    cudaFuncAttributes attributes{};
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, nothing);
    cudaGetLastError();
    return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

std::string name(int index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading its name");
    return properties.name;
}

}  // namespace hd::gpu
