// Where a machine has one GPU, a second context on it stands in for GPU 1. Like another GPU, that context has its own
// memory, streams, events and kernels, so that work which is sent to the wrong one fails.

#ifdef HODR_WITH_CUDA

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/support/devices.hpp"

// The linker sends hodr's calls to __wrap_NAME, and gives the runtime's own function as __real_NAME.
namespace real {
cudaError_t count_gpus(int* count) asm("__real_cudaGetDeviceCount");
cudaError_t select(int gpu) asm("__real_cudaSetDevice");
cudaError_t get_selected(int* gpu) asm("__real_cudaGetDevice");
cudaError_t get_attribute(int* value, cudaDeviceAttr attribute, int gpu) asm("__real_cudaDeviceGetAttribute");
cudaError_t get_properties(cudaDeviceProp* properties, int gpu) asm("__real_" HODR_GET_PROPERTIES);
cudaError_t make_pool(cudaMemPool_t* pool, const cudaMemPoolProps* properties) asm("__real_cudaMemPoolCreate");
}  // namespace real

namespace wrapped {
cudaError_t count_gpus(int* count) asm("__wrap_cudaGetDeviceCount");
cudaError_t select(int gpu) asm("__wrap_cudaSetDevice");
cudaError_t get_selected(int* gpu) asm("__wrap_cudaGetDevice");
cudaError_t get_attribute(int* value, cudaDeviceAttr attribute, int gpu) asm("__wrap_cudaDeviceGetAttribute");
cudaError_t get_properties(cudaDeviceProp* properties, int gpu) asm("__wrap_" HODR_GET_PROPERTIES);
cudaError_t make_pool(cudaMemPool_t* pool, const cudaMemPoolProps* properties) asm("__wrap_cudaMemPoolCreate");
}  // namespace wrapped

namespace {

/// The driver is not linked, so that the program starts on a machine that has none.
template <class... Arguments>
bool call_driver(const char* name, Arguments... arguments) {
    static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<CUresult (*)(Arguments...)>(::dlsym(driver, name))(arguments...) == CUDA_SUCCESS;
}

/// Null unless the machine has exactly one GPU.
CUcontext second_context() {
    static auto* const context = []() -> CUcontext {
        int count = 0;
        CUcontext made = nullptr;
        if (real::count_gpus(&count) != cudaSuccess || count != 1) return nullptr;
        if (!call_driver("cuCtxCreate_v2", &made, 0U, CUdevice{0}) || !call_driver("cuCtxPopCurrent_v2", &made))
            throw std::runtime_error("The GPU gives no second context.");
        return made;
    }();
    return context;
}

bool stands_in(int gpu) { return gpu == 1 && second_context() != nullptr; }

int real_number(int gpu) { return stands_in(gpu) ? 0 : gpu; }

}  // namespace

cudaError_t wrapped::count_gpus(int* count) {
    const cudaError_t status = real::count_gpus(count);
    if (stands_in(1)) *count = 2;
    return status;
}

cudaError_t wrapped::select(int gpu) {
    if (!stands_in(gpu)) return real::select(gpu);
    return call_driver("cuCtxSetCurrent", second_context()) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t wrapped::get_selected(int* gpu) {
    const cudaError_t status = real::get_selected(gpu);
    CUcontext current = nullptr;
    if (stands_in(1) && call_driver("cuCtxGetCurrent", &current) && current == second_context()) *gpu = 1;
    return status;
}

cudaError_t wrapped::get_attribute(int* value, cudaDeviceAttr attribute, int gpu) {
    return real::get_attribute(value, attribute, real_number(gpu));
}

cudaError_t wrapped::get_properties(cudaDeviceProp* properties, int gpu) {
    return real::get_properties(properties, real_number(gpu));
}

cudaError_t wrapped::make_pool(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
    cudaMemPoolProps moved = *properties;
    moved.location.id = real_number(moved.location.id);
    return real::make_pool(pool, &moved);
}

TEST_CASE("GPU 1 refuses an event of GPU 0", "[gpu]") {
    gpu_or_skip();
    cudaEvent_t event = nullptr;
    REQUIRE(wrapped::select(0) == cudaSuccess);
    REQUIRE(cudaEventCreate(&event) == cudaSuccess);
    CHECK(cudaEventRecord(event) == cudaSuccess);
    REQUIRE(wrapped::select(1) == cudaSuccess);
    CHECK(cudaEventRecord(event) != cudaSuccess);
    cudaGetLastError();
    CHECK(cudaEventDestroy(event) == cudaSuccess);
}

#endif
