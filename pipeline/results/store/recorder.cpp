#include "pipeline/results/store/recorder.hpp"

#include <utility>

namespace hd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds commit_interval(1);
constexpr std::size_t most_queued_bytes = 64 << 20;

}  // namespace

std::size_t bytes_of(const Entry& entry) {
    std::size_t bytes = sizeof(Entry) + (entry.hits.size() + entry.masks.size()) * sizeof(Hit);
    for (const Measurement& measurement : entry.measurements) {
        for (const Event& event : measurement.events) bytes += event.candidate.cutout.values.size() * sizeof(float);
    }
    return bytes;
}

void Recorder::begin(const Extent& extent) {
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

void Recorder::add(Entry entry, const Summary& so_far) {
    for (Candidate& candidate : entry.candidates) candidate.cutout = {};  // its event has it
    std::unique_lock lock(mutex_);
    change_.wait(lock, [&] { return queued_bytes_ < most_queued_bytes || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    queued_bytes_ += bytes_of(entry);
    queue_.push_back(std::move(entry));
    so_far_ = so_far;
    change_.notify_all();
}

void Recorder::write() {
    store_ = std::make_unique<Store>(path_, origin_);
    bool uncommitted = false;
    auto due = Clock::now() + commit_interval;
    for (bool last = false; !last;) {
        std::unique_lock lock(mutex_);
        change_.wait_until(lock, due, [&] { return stopping_ || !queue_.empty(); });
        const std::deque<Entry> entries = std::exchange(queue_, {});
        const Summary so_far = so_far_;
        queued_bytes_ = 0;
        last = stopping_;
        change_.notify_all();
        lock.unlock();

        for (const Entry& entry : entries) store_->add(entry);
        uncommitted |= !entries.empty();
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
