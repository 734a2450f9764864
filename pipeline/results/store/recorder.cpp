#include "pipeline/results/store/recorder.hpp"

#include <utility>

namespace hd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds commit_interval(1);
constexpr std::size_t most_queued_bytes = 64 << 20;

}  // namespace

std::size_t bytes_of(const Records& records) {
    std::size_t bytes = sizeof(Records) + (records.hits.size() + records.masks.size()) * sizeof(Hit);
    for (const Measurement& measurement : records.measurements) {
        for (const Event& event : measurement.events) bytes += event.candidate.cutout.values.size() * sizeof(float);
    }
    return bytes;
}

void Recorder::begin(const Extent& extent) {
    next_.begin(extent);
    totals_.emplace(origin_.header, extent);
    origin_.extent = extent;
    writer_ = std::thread([this] {
        try {
            write();
        } catch (...) {
            const std::scoped_lock lock(mutex_);
            failure_ = std::current_exception();
            change_.notify_all();
        }
    });
}

void Recorder::take(const Records& records) {
    next_.take(records);
    totals_->add(records);
    Records copy = records;
    for (Candidate& candidate : copy.candidates) candidate.cutout = {};  // its event has it
    std::unique_lock lock(mutex_);
    change_.wait(lock, [&] { return queued_bytes_ < most_queued_bytes || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    queued_bytes_ += bytes_of(copy);
    queue_.push_back(std::move(copy));
    so_far_ = totals_->summary();
    change_.notify_all();
}

void Recorder::write() {
    store_ = std::make_unique<Store>(path_, origin_);
    bool uncommitted = false;
    auto due = Clock::now() + commit_interval;
    for (bool last = false; !last;) {
        std::unique_lock lock(mutex_);
        change_.wait_until(lock, due, [&] { return stopping_ || !queue_.empty(); });
        const std::deque<Records> waiting = std::exchange(queue_, {});
        const Summary so_far = so_far_;
        queued_bytes_ = 0;
        last = stopping_;
        change_.notify_all();
        lock.unlock();

        for (const Records& records : waiting) store_->add(records);
        uncommitted |= !waiting.empty();
        if (Clock::now() < due) continue;
        if (std::exchange(uncommitted, false)) {
            store_->commit(so_far, false);
            committed_ = true;
        }
        due = Clock::now() + commit_interval;
    }
}

void Recorder::stop() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    change_.notify_all();
    if (writer_.joinable()) writer_.join();
}

std::unique_ptr<Store> Recorder::finish() {
    stop();
    if (failure_) std::rethrow_exception(failure_);
    return std::move(store_);
}

bool Recorder::abandon() {
    stop();
    store_.reset();
    return committed_;
}

}  // namespace hd
