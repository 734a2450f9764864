#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace hd::ingest {

/// A thread that does the jobs of many others, in order. Once a job has failed it does no more.
template <class Job>
class JobThread {
public:
    /// `work` is given all the jobs that wait. `failed` is told what it has thrown. Both run on the worker's thread.
    JobThread(std::size_t most_weight, std::function<void(std::vector<Job>&)> work,
              std::function<void(std::exception_ptr)> failed)
        : most_weight_(most_weight), work_(std::move(work)), failed_(std::move(failed)), thread_([this] { run(); }) {}
    JobThread(const JobThread&) = delete;
    JobThread& operator=(const JobThread&) = delete;
    ~JobThread() { finish(); }

    /// Waits while the jobs that wait weigh too much. Throws what an earlier job threw.
    void post(Job job, std::size_t weight) {
        std::unique_lock lock(mutex_);
        change_.wait(lock, [&] { return weight_ < most_weight_ || failure_; });
        if (failure_) std::rethrow_exception(failure_);
        push(std::move(job), weight);
    }

    /// Returns false where post() would wait or throw.
    bool offer(Job job, std::size_t weight) {
        const std::scoped_lock lock(mutex_);
        if (weight_ >= most_weight_ || failure_) return false;
        push(std::move(job), weight);
        return true;
    }

    /// Returns once all the jobs are done. None may be posted afterwards.
    void finish() {
        {
            const std::scoped_lock lock(mutex_);
            finishing_ = true;
        }
        change_.notify_all();
        if (thread_.joinable()) thread_.join();
    }

private:
    void push(Job job, std::size_t weight) {
        jobs_.push_back(std::move(job));
        weight_ += weight;
        change_.notify_all();
    }

    std::vector<Job> take() {
        std::unique_lock lock(mutex_);
        change_.wait(lock, [&] { return finishing_ || !jobs_.empty(); });
        weight_ = 0;
        change_.notify_all();
        return std::exchange(jobs_, {});
    }

    void run() try {
        for (std::vector<Job> jobs = take(); !jobs.empty(); jobs.clear(), jobs = take()) work_(jobs);
    } catch (...) {
        failed_(std::current_exception());
        const std::scoped_lock lock(mutex_);
        failure_ = std::current_exception();
        change_.notify_all();
    }

    std::size_t most_weight_;
    std::function<void(std::vector<Job>&)> work_;
    std::function<void(std::exception_ptr)> failed_;

    std::mutex mutex_;  ///< guards all that follows
    std::condition_variable change_;
    std::vector<Job> jobs_;
    std::size_t weight_ = 0;
    bool finishing_ = false;
    std::exception_ptr failure_;
    std::thread thread_;
};

}  // namespace hd::ingest
