#include "kernels/cuda/runner.cuh"

#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace hd::gpu {
namespace {

/// Lives as long as the process. Beyond `kept` bytes, idle memory goes back to the driver.
cudaMemPool_t pool_of(int index) {
    static std::mutex mutex;
    static std::map<int, cudaMemPool_t> pools;
    const std::scoped_lock lock(mutex);
    cudaMemPool_t& pool = pools[index];
    if (pool != nullptr) return pool;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, index};
    check(cudaMemPoolCreate(&pool, &properties), "making a memory pool");
    std::uint64_t kept = std::uint64_t{2} << 30U;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "making a memory pool");
    return pool;
}

cudaStream_t stream_of(int index) {
    struct Destroy {
        void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
    };
    thread_local std::map<int, std::unique_ptr<CUstream_st, Destroy>> streams;
    auto& owner = streams[index];
    if (!owner) {
        int highest = 0;
        cudaStream_t stream = nullptr;
        check(cudaDeviceGetStreamPriorityRange(nullptr, &highest), "making a stream");
        check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), "making a stream");
        owner.reset(stream);
    }
    return owner.get();
}

}  // namespace

bool holds(int index, const void* address) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "locating the data");
    if (attributes.type != cudaMemoryTypeDevice) return false;
    if (attributes.device == index) return true;
    throw ConfigError("The data are on cuda:" + std::to_string(attributes.device) +
                      ", but the device is cuda:" + std::to_string(index) + ". Use the GPU that holds them.");
}

char* Runner::Allocator::allocate(std::size_t bytes) const {
    void* address = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&address, std::max<std::size_t>(bytes, 1), pool, stream);
    if (status != cudaSuccess) cudaGetLastError();  // a later, smaller job can still run
    check(status, "reserving memory for grouping");
    return static_cast<char*>(address);
}

Runner::Runner(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "being selected");
    const cudaError_t status = cudaSetDevice(index);
    if (status != cudaSuccess) cudaGetLastError();
    check(status, "being selected");
    memory_ = {pool_of(index), stream_of(index)};
}

Runner::~Runner() {
    if (previous_ != index_) cudaSetDevice(previous_);
}

void Runner::sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count) {
    thrust::stable_sort_by_key(policy(), keys, keys + count, values);
}

void Runner::scan(std::int32_t* values, std::int32_t count) {
    thrust::exclusive_scan(policy(), values, values + count, values);
}

}  // namespace hd::gpu
