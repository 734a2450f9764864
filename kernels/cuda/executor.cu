#include "kernels/cuda/executor.cuh"

#include <algorithm>
#include <cstdlib>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <map>
#include <mutex>
#include <string_view>

namespace hd::gpu {
namespace {

bool uses_pools(int index) {
    const char* choice = std::getenv("HODR_CUDA_POOLS");
    if (choice != nullptr && std::string_view(choice) == "OFF") return false;
    int supported = 0;
    check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, index), "being asked for memory pools");
    return supported != 0;
}

/// Lives as long as the process; null without pools. Beyond `kept` bytes, idle memory goes back to the driver.
cudaMemPool_t pool_of(int index) {
    static std::mutex mutex;
    static std::map<int, cudaMemPool_t> pools;
    const std::scoped_lock lock(mutex);
    cudaMemPool_t& pool = pools[index];
    if (pool != nullptr || !uses_pools(index)) return pool;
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

void* Executor::allocate(std::size_t bytes) const {
    bytes = std::max<std::size_t>(bytes, 1);
    void* address = nullptr;
    const cudaError_t status =
        pool_ != nullptr ? cudaMallocFromPoolAsync(&address, bytes, pool_, stream_) : cudaMalloc(&address, bytes);
    if (status != cudaSuccess) cudaGetLastError();  // a later, smaller job can still run
    check(status, "reserving memory for grouping");
    return address;
}

void Executor::Free::operator()(void* address) const {
    if (pooled) {
        cudaFreeAsync(address, stream);
    } else {
        cudaStreamSynchronize(stream);  // queued work may still use it
        cudaFree(address);
    }
}

Executor::Executor(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "being selected");
    const cudaError_t status = cudaSetDevice(index);
    if (status != cudaSuccess) cudaGetLastError();
    check(status, "being selected");
    pool_ = pool_of(index);
    stream_ = stream_of(index);
}

Executor::~Executor() {
    if (previous_ != index_) cudaSetDevice(previous_);
}

// Given no scratch memory, CUB only says how much it needs.

void Executor::sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count) {
    const auto spare_keys = array<std::uint64_t>(count);
    const auto spare_values = array<std::int32_t>(count);
    cub::DoubleBuffer<std::uint64_t> both_keys(keys, spare_keys.get());
    cub::DoubleBuffer<std::int32_t> both_values(values, spare_values.get());
    std::size_t bytes = 0;
    const auto sort_with = [&](void* scratch) {
        check(cub::DeviceRadixSort::SortPairs(scratch, bytes, both_keys, both_values, count, 0, 64, stream_),
              "sorting");
    };
    sort_with(nullptr);
    sort_with(array<char>(bytes).get());
    const auto bring_back = [&](auto* to, const auto* from) {
        if (to == from) return;
        check(cudaMemcpyAsync(to, from, count * sizeof(*to), cudaMemcpyDeviceToDevice, stream_), "sorting");
    };
    bring_back(keys, both_keys.Current());
    bring_back(values, both_values.Current());
}

void Executor::scan(std::int32_t* values, std::int32_t count) {
    std::size_t bytes = 0;
    const auto scan_with = [&](void* scratch) {
        check(cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, count, stream_), "grouping");
    };
    scan_with(nullptr);
    scan_with(array<char>(bytes).get());
}

}  // namespace hd::gpu
