#include "pipeline/batch/survey/parallel.hpp"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <thread>

#include "hd/error.hpp"

namespace hd {
namespace {

/// Ends a worker's search after another worker has failed.
struct Cancelled : std::exception {};

class JobQueue {
public:
    JobQueue(std::size_t jobs, std::size_t workers, Watcher& watcher)
        : watcher_(watcher), jobs_(jobs), waiting_(jobs), workers_left_(workers), progress_(workers) {
        std::iota(waiting_.begin(), waiting_.end(), 0);
    }

    void run(const Work& work) {
        {
            std::vector<std::jthread> threads;
            threads.reserve(progress_.size());
            for (std::size_t worker = 0; worker < progress_.size(); ++worker)
                threads.emplace_back([&, worker] { run_worker(worker, work); });
        }
        if (failure_) std::rethrow_exception(failure_);
    }

private:
    /// Keeps what one search tells, and passes it on in one piece.
    class BufferedWatcher final : public Watcher {
    public:
        BufferedWatcher(JobQueue& queue, std::size_t worker) : queue_(queue), worker_(worker) {}

        void started(const Header& header, std::size_t /*index*/, std::size_t /*count*/) override { header_ = header; }
        void candidate(const Candidate& candidate) override { candidates_.push_back(candidate); }
        void masked(std::span<const MaskedRegion> regions) override {
            masks_.insert(masks_.end(), regions.begin(), regions.end());
        }

        void progress(std::int64_t done, std::int64_t total) override {
            constexpr std::int64_t whole = 1 << 20;
            const std::scoped_lock lock(queue_.mutex_);
            if (queue_.failure_) throw Cancelled();
            std::vector<std::int64_t>& all = queue_.progress_;
            all[worker_] = std::llround(whole * static_cast<double>(done) / std::max(static_cast<double>(total), 1.0));
            queue_.watcher_.progress(std::reduce(all.begin(), all.end()), whole * std::ssize(all));
        }

        void finished(const Summary& summary) override {
            const std::scoped_lock lock(queue_.mutex_);
            Watcher& watcher = queue_.watcher_;
            watcher.started(header_, queue_.reported_++, queue_.jobs_);
            watcher.masked(masks_);
            for (const Candidate& candidate : candidates_) watcher.candidate(candidate);
            watcher.finished(summary);
        }

    private:
        JobQueue& queue_;
        std::size_t worker_;
        Header header_;
        std::vector<Candidate> candidates_;
        std::vector<MaskedRegion> masks_;
    };

    void run_worker(std::size_t worker, const Work& work) {
        std::unique_lock lock(mutex_);
        for (bool failed = false; !failed;) {
            // While another is busy, its job may yet come back.
            change_.wait(lock, [&] { return failure_ || !waiting_.empty() || busy_ == 0; });
            if (failure_ || waiting_.empty()) return;
            const std::size_t job = waiting_.front();
            waiting_.pop_front();
            ++busy_;
            lock.unlock();
            try {
                BufferedWatcher buffered(*this, worker);
                work(job, worker, buffered);
                lock.lock();
            } catch (const DeviceError& error) {
                lock.lock();
                failed = true;
                waiting_.push_front(job);
                if (--workers_left_ > 0) spdlog::warn("{} The other devices go on without this one.", error.what());
                if (workers_left_ == 0 && !failure_) failure_ = std::current_exception();
            } catch (...) {
                lock.lock();
                if (!failure_) failure_ = std::current_exception();
            }
            --busy_;
            change_.notify_all();
        }
    }

    std::mutex mutex_;  ///< guards all that follows
    std::condition_variable change_;
    Watcher& watcher_;
    std::size_t jobs_;
    std::deque<std::size_t> waiting_;
    std::size_t workers_left_, busy_ = 0, reported_ = 0;
    std::vector<std::int64_t> progress_;  ///< [worker]: how much of its job is done
    std::exception_ptr failure_;
};

}  // namespace

void run_in_parallel(std::size_t jobs, std::size_t workers, Watcher& watcher, const Work& work) {
    if (workers > 1) return JobQueue(jobs, workers, watcher).run(work);
    for (std::size_t job = 0; job < jobs; ++job) work(job, 0, watcher);
}

}  // namespace hd
