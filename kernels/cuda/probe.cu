#include "kernels/cuda/probe.hpp"

#include "kernels/cuda/check.cuh"

namespace hd::gpu {
namespace {

// Any driver of the toolkit's major version runs its machine code.
constexpr const char* oldest_driver = CUDART_VERSION < 13000 ? " (driver 525 or later)" : " (driver 580 or later)";

__global__ void nothing() {}

/// For a GPU that has no kernels in this build, or only PTX that its driver is too old to compile.
std::string why_without_code(int index) {
    int major = 0;
    int minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index);
    const std::string architecture = std::to_string(10 * major + minor);
    if (major < 7) return "the GPU is an sm_" + architecture + ", and hodr needs sm_70 (V100) or later";
    return "this hodr has no code for the GPU, an sm_" + architecture +
           ". Build it on this machine, or with HODR_CUDA_ARCHS=" + architecture + "-real";
}

}  // namespace

std::string why_unusable(int index) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
        return "the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) + "." +
               std::to_string(driver % 1000 / 10) + ", and hodr needs " + std::to_string(CUDART_VERSION / 1000) + ".0" +
               oldest_driver;
    }
    if (status == cudaErrorNoDevice || (status == cudaSuccess && index >= count)) {
        return "there is no GPU " + std::to_string(index) + ": this machine has " + std::to_string(count);
    }
    if (status == cudaSuccess) status = cudaSetDevice(index);
    cudaFuncAttributes attributes{};
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, nothing);
    cudaGetLastError();
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
        status == cudaErrorUnsupportedPtxVersion) {
        return why_without_code(index);
    }
    return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

std::string name(int index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading its name");
    return properties.name;
}

}  // namespace hd::gpu
