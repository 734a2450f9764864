#include "pipeline/batch/survey/share.hpp"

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
struct Abandoned : std::exception {};

class Team {
public:
    Team(std::size_t turns, std::size_t workers, Watcher& watcher)
        : watcher_(watcher), turns_(turns), waiting_(turns), staff_(workers), shares_(workers) {
        std::iota(waiting_.begin(), waiting_.end(), 0);
    }

    void run(const Work& work) {
        {
            std::vector<std::jthread> threads;
            threads.reserve(shares_.size());
            for (std::size_t worker = 0; worker < shares_.size(); ++worker)
                threads.emplace_back([&, worker] { serve(worker, work); });
        }
        if (failure_) std::rethrow_exception(failure_);
    }

private:
    /// Keeps what one search tells, and passes it on in one piece.
    class Relay final : public Watcher {
    public:
        Relay(Team& team, std::size_t worker) : team_(team), worker_(worker) {}

        void started(const Header& header, std::size_t /*index*/, std::size_t /*count*/) override { header_ = header; }
        void candidate(const Candidate& candidate) override { candidates_.push_back(candidate); }
        void masked(std::span<const MaskedRegion> regions) override {
            masks_.insert(masks_.end(), regions.begin(), regions.end());
        }

        void progress(std::int64_t done, std::int64_t total) override {
            constexpr std::int64_t whole = 1 << 20;
            const std::scoped_lock lock(team_.mutex_);
            if (team_.failure_) throw Abandoned();
            std::vector<std::int64_t>& shares = team_.shares_;
            shares[worker_] =
                std::llround(whole * static_cast<double>(done) / std::max(static_cast<double>(total), 1.0));
            team_.watcher_.progress(std::reduce(shares.begin(), shares.end()), whole * std::ssize(shares));
        }

        void finished(const Summary& summary) override {
            const std::scoped_lock lock(team_.mutex_);
            Watcher& watcher = team_.watcher_;
            watcher.started(header_, team_.told_++, team_.turns_);
            watcher.masked(masks_);
            for (const Candidate& candidate : candidates_) watcher.candidate(candidate);
            watcher.finished(summary);
        }

    private:
        Team& team_;
        std::size_t worker_;
        Header header_;
        std::vector<Candidate> candidates_;
        std::vector<MaskedRegion> masks_;
    };

    void serve(std::size_t worker, const Work& work) {
        std::unique_lock lock(mutex_);
        for (bool retired = false; !retired;) {
            // While another is busy, its turn may yet come back.
            change_.wait(lock, [&] { return failure_ || !waiting_.empty() || busy_ == 0; });
            if (failure_ || waiting_.empty()) return;
            const std::size_t turn = waiting_.front();
            waiting_.pop_front();
            ++busy_;
            lock.unlock();
            try {
                Relay relay(*this, worker);
                work(turn, worker, relay);
                lock.lock();
            } catch (const DeviceError& error) {
                lock.lock();
                retired = true;
                waiting_.push_front(turn);
                if (--staff_ > 0) spdlog::warn("{} The other devices go on without this one.", error.what());
                if (staff_ == 0 && !failure_) failure_ = std::current_exception();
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
    std::size_t turns_;
    std::deque<std::size_t> waiting_;
    std::size_t staff_, busy_ = 0, told_ = 0;
    std::vector<std::int64_t> shares_;  ///< [worker]: how much of its turn is done
    std::exception_ptr failure_;
};

}  // namespace

void share(std::size_t turns, std::size_t workers, Watcher& watcher, const Work& work) {
    if (workers > 1) return Team(turns, workers, watcher).run(work);
    for (std::size_t turn = 0; turn < turns; ++turn) work(turn, 0, watcher);
}

}  // namespace hd
