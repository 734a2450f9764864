// Launches the search's kernels. Each takes a list of jobs, so one launch serves all the levels of a pyramid, and all
// the beams that have come to the same step.
//
// A kernel is a struct with a type Job, `threads` in a block, `resident` blocks that an SM should hold, blocks(job),
// and run(job, block).
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/octet.cuh"
#include "kernels/cuda/stream.cuh"

namespace hd::kernels::gpu {

/// `ends` are those of each job's blocks. Every warp finds its job by a search that looks at 32 of them at a time.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, Kernel::resident)
    run_jobs(const typename Kernel::Job* __restrict__ jobs, const int* __restrict__ ends, int count) {
    const auto block = static_cast<int>(blockIdx.x);
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    int first = 0;
    for (int size = count; size > 1;) {
        size = divide_up(size, int{warp_size});
        const int last = first + (lane + 1) * size - 1;
        first += size * __popc(__ballot_sync(whole_warp, last < count && ends[last] <= block));
    }
    Kernel::run(jobs[first], block - (first > 0 ? ends[first - 1] : 0));
}

/// Brings jobs from pinned memory. A copy would wait its turn behind the spectra.
__global__ void fetch_jobs(uint4* to, const uint4* from, int count) {
    const auto i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < count) to[i] = from[i];
}

/// Jobs of one kernel that may run side by side.
struct Step {
    using Launch = void (*)(const std::byte* jobs, const int* ends, int count, int blocks, cudaStream_t stream);

    Launch launch;
    int rank;  ///< rises along a block's way through the search
    std::size_t job_bytes;
    std::vector<std::byte> jobs{};
    std::vector<int> blocks{};  ///< [job]

    template <class Kernel>
    static Step of(int rank, std::span<const typename Kernel::Job> jobs) {
        using Job = typename Kernel::Job;
        const Launch launch = [](const std::byte* list, const int* ends, int count, int blocks, cudaStream_t stream) {
            run_jobs<Kernel><<<blocks, Kernel::threads, 0, stream>>>(reinterpret_cast<const Job*>(list), ends, count);
        };
        Step step{launch, rank, sizeof(Job)};
        for (const Job& job : jobs) step.append<Kernel>(job);
        return step;
    }

    template <class Kernel>
    void append(const typename Kernel::Job& job) {
        const auto bytes = std::as_bytes(std::span(&job, 1));
        jobs.insert(jobs.end(), bytes.begin(), bytes.end());
        blocks.push_back(Kernel::blocks(job));
    }
};

/// A stream of the GPU, with room for the jobs that it is given.
class Lane {
public:
    Lane(int gpu, bool urgent) : stream_(gpu, urgent), staged_(pin(gpu, room)), jobs_(reserve(gpu, room)) {}

    /// Runs each list's steps in their order, and like steps of different lists in one launch. Waits for them all.
    void run(std::vector<std::span<const Step>> lists) {
        used_ = 0;
        launches_.clear();
        std::vector<const Step*> alike;
        while (std::erase_if(lists, [](const auto& list) { return list.empty(); }), !lists.empty()) {
            const auto rank = [](const auto& list) { return list.front().rank; };
            const Step::Launch next = std::ranges::min(lists, {}, rank).front().launch;
            alike.clear();
            for (auto& list : lists) {
                if (list.front().launch != next) continue;
                alike.push_back(&list.front());
                list = list.subspan(1);
            }
            stage(alike);
        }
        flush();
    }

private:
    static constexpr std::size_t room = 1 << 20;

    struct Staged {
        Step::Launch launch;
        std::size_t jobs_at, ends_at;
        int count, blocks;
    };

    void stage(std::span<const Step* const> steps) {
        const std::size_t job_bytes = steps.front()->job_bytes;
        std::vector<int> ends;
        const auto close = [&] {
            if (ends.empty()) return;
            const std::size_t ends_at = used_ + ends.size() * job_bytes;
            std::memcpy(staged_.get() + ends_at, ends.data(), ends.size() * sizeof(int));
            launches_.push_back({steps.front()->launch, used_, ends_at, static_cast<int>(ends.size()), ends.back()});
            used_ = round_up<std::size_t>(ends_at + ends.size() * sizeof(int), 16);
            ends.clear();
        };
        for (const Step* step : steps) {
            for (std::size_t i = 0; i < step->blocks.size(); ++i) {
                if (step->blocks[i] == 0) continue;
                if (used_ + (ends.size() + 1) * (job_bytes + sizeof(int)) > room) {
                    close();
                    flush();
                }
                std::memcpy(staged_.get() + used_ + ends.size() * job_bytes, &step->jobs[i * job_bytes], job_bytes);
                ends.push_back((ends.empty() ? 0 : ends.back()) + step->blocks[i]);
            }
        }
        close();
    }

    void flush() {
        if (launches_.empty()) return;
        const cudaStream_t stream = stream_.get();
        const auto words = static_cast<int>(std::exchange(used_, 0) / sizeof(uint4));
        fetch_jobs<<<divide_up(words, 256), 256, 0, stream>>>(reinterpret_cast<uint4*>(jobs_.get()),
                                                              reinterpret_cast<const uint4*>(staged_.get()), words);
        for (const Staged& one : std::exchange(launches_, {})) {
            const auto* ends = reinterpret_cast<const int*>(jobs_.get() + one.ends_at);
            one.launch(jobs_.get() + one.jobs_at, ends, one.count, one.blocks, stream);
        }
        check(cudaGetLastError(), "starting a kernel");
        stream_.wait();
    }

    Stream stream_;
    std::shared_ptr<std::byte> staged_, jobs_;
    std::size_t used_ = 0;
    std::vector<Staged> launches_;
};

/// Serves any number of threads. Whichever finds a lane free takes with it the steps of all that are waiting, so the
/// busier the GPU is, the more goes into each launch.
class Launcher {
public:
    Launcher(int gpu, bool urgent, int lanes) {
        for (int i = 0; i < lanes; ++i) free_.push_back(std::make_unique<Lane>(gpu, urgent));
    }

    /// Returns once the steps have run.
    void run(std::span<const Step> steps) {
        Request own{steps};
        std::unique_lock lock(mutex_);
        waiting_.push_back(&own);
        own.wake.wait(lock, [&] { return own.done || (!own.taken && !free_.empty()); });
        if (!own.done) serve_waiting(lock);
        if (own.failure) std::rethrow_exception(own.failure);
    }

private:
    struct Request {
        std::span<const Step> steps;
        bool taken = false, done = false;
        std::exception_ptr failure{};
        std::condition_variable wake{};
    };

    void serve_waiting(std::unique_lock<std::mutex>& lock) {
        std::unique_ptr<Lane> lane = std::move(free_.back());
        free_.pop_back();
        const std::vector<Request*> requests = std::exchange(waiting_, {});
        std::vector<std::span<const Step>> lists;
        for (Request* request : requests) {
            request->taken = true;
            lists.push_back(request->steps);
        }
        lock.unlock();
        std::exception_ptr failure;
        try {
            lane->run(std::move(lists));
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        free_.push_back(std::move(lane));
        if (!waiting_.empty()) waiting_.front()->wake.notify_one();
        for (Request* request : requests) {
            request->done = true;
            request->failure = failure;
            request->wake.notify_one();
        }
    }

    std::mutex mutex_;
    std::vector<std::unique_ptr<Lane>> free_;
    std::vector<Request*> waiting_;
};

/// Buffers of one size, lent for a step of a search at a time. Live beams share them.
class ScratchPool {
public:
    ScratchPool(int gpu, std::size_t bytes) : gpu_(gpu), bytes_(bytes) {}

    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    /// Reserves a buffer for one more user, unless there are enough to keep the GPU busy.
    void add_user() {
        const std::scoped_lock lock(mutex_);
        if (count_ > 0 && (count_ + 1) * bytes_ > shared_scratch_bytes) return;
        free_.push_back(reserve(gpu_, bytes_));
        ++count_;
    }

    /// Waits for a buffer, which comes back when the pointer goes.
    std::shared_ptr<std::byte> borrow() {
        std::unique_lock lock(mutex_);
        returned_.wait(lock, [&] { return !free_.empty(); });
        std::shared_ptr<std::byte> buffer = std::move(free_.back());
        free_.pop_back();
        return {buffer.get(), [this, buffer](std::byte*) {
                    const std::scoped_lock guard(mutex_);
                    free_.push_back(buffer);
                    returned_.notify_one();
                }};
    }

private:
    int gpu_;
    std::size_t bytes_, count_ = 0;
    std::mutex mutex_;
    std::condition_variable returned_;
    std::vector<std::shared_ptr<std::byte>> free_;
};

}  // namespace hd::kernels::gpu
