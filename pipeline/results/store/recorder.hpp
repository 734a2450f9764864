#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "pipeline/results/store/store.hpp"
#include "pipeline/search/totals.hpp"

namespace hd {

/// Roughly how much memory records hold.
std::size_t bytes_of(const Records& records);

/// Writes a search into a new store from a thread of its own, and commits what it has about once a second.
class Recorder final : public Sink {
public:
    /// begin() supplies the origin's extent. All is passed on to `next`.
    Recorder(std::filesystem::path path, Origin origin, Sink& next)
        : path_(std::move(path)), origin_(std::move(origin)), next_(next) {}
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder() override { stop(); }

    void begin(const Extent& extent) override;
    /// Waits only if the disk is far behind. Throws what writing has thrown.
    void take(const Records& records) override;

    [[nodiscard]] const Summary& so_far() const { return totals_->summary(); }

    /// Waits until all is written, and hands over the store for its last commit.
    std::unique_ptr<Store> finish();
    /// Closes the store of a search that has failed. Returns whether any of the search was committed.
    bool abandon();

private:
    void write();
    void stop();

    std::filesystem::path path_;
    Origin origin_;
    Sink& next_;
    std::optional<Totals> totals_;
    std::unique_ptr<Store> store_;
    bool committed_ = false;

    std::mutex mutex_;  ///< guards all that follows
    std::condition_variable change_;
    std::deque<Records> queue_;
    std::size_t queued_bytes_ = 0;
    Summary so_far_;
    bool stopping_ = false;
    std::exception_ptr failure_;
    std::thread writer_;
};

}  // namespace hd
