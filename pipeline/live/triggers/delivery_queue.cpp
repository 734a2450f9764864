#include "pipeline/live/triggers/delivery_queue.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>

namespace hd {
namespace {

constexpr auto retry_pause = std::chrono::milliseconds(200);
constexpr double least_attempt_s = 2;
constexpr std::size_t most_joined = 256;
/// A receiver that comes and goes is logged this seldom.
constexpr double log_pause_s = 60;

struct Failure {
    std::string reason;  ///< empty if there was none
    bool is_refusal = false;
};

Failure attempt(Link& link, std::string_view body, Deadline deadline) {
    try {
        link.deliver(body, deadline);
        return {};
    } catch (const Refusal& refusal) {
        return {refusal.what(), true};
    } catch (const std::exception& error) {
        return {error.what(), false};
    }
}

}  // namespace

/// Shared with the thread, which may outlive the DeliveryQueue.
struct DeliveryQueue::State {
    struct Waiting {
        Message message;
        Deadline expiry;
    };

    std::unique_ptr<Link> link;
    std::size_t capacity = 0;
    double expiry_s = 0;
    Loss loss;

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Waiting> queue;
    std::deque<Waiting> leaving;  ///< those of the attempt in progress
    TriggerCounts::Receiver counts;
    bool ending = false;
    bool ended = false;
    bool logged_failure = false;
    Deadline next_log;

    void give_up_first(std::deque<Waiting>& from, const std::string& reason) {
        const Message& message = from.front().message;
        counts.undelivered += std::ssize(message.triggers);
        loss(message, reason);
        from.pop_front();
    }

    void give_up_all(const std::string& reason) {
        while (!leaving.empty()) give_up_first(leaving, reason);
        while (!queue.empty()) give_up_first(queue, reason);
    }

    /// Returns what to log, if anything.
    std::string settle(const Failure& failure, bool last_try) {
        counts.failing = !failure.reason.empty();
        if (!counts.failing) {
            for (const Waiting& sent : leaving) counts.delivered += std::ssize(sent.message.triggers);
            leaving.clear();
            return std::exchange(logged_failure, false) ? counts.name + " is receiving again." : "";
        }
        if (failure.is_refusal) {
            give_up_first(leaving, failure.reason);
        } else if (last_try) {
            give_up_all(failure.reason);
        }
        for (; !leaving.empty(); leaving.pop_back()) queue.push_front(std::move(leaving.back()));
        const Deadline now = Deadline::clock::now();
        while (!queue.empty() && queue.front().expiry <= now) give_up_first(queue, failure.reason);
        if (logged_failure || now < next_log) return {};
        logged_failure = true;
        next_log = after(log_pause_s);
        return fmt::format("Cannot deliver to {}: {}", counts.name, failure.reason);
    }

    void run() {
        // Here a broken pipe is an error like any other, and no signal interrupts a write.
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        std::unique_lock lock(mutex);
        while (true) {
            changed.wait(lock, [&] { return ended || !queue.empty(); });
            if (ended) return;
            std::string body;
            do {
                body += leaving.emplace_back(std::move(queue.front())).message.body;
                queue.pop_front();
            } while (link->joins() && !queue.empty() && leaving.size() < most_joined);
            const Deadline deadline = std::max(leaving.front().expiry, after(least_attempt_s));
            const bool last_try = ending;
            lock.unlock();
            const Failure failure = attempt(*link, body, deadline);
            lock.lock();
            if (ended) return;
            if (const std::string news = settle(failure, last_try); !news.empty()) {
                lock.unlock();  // standard error can hang too
                spdlog::warn("{}", news);
                lock.lock();
            }
            changed.notify_all();
            if (counts.failing && !failure.is_refusal) changed.wait_for(lock, retry_pause, [&] { return ending; });
        }
    }
};

DeliveryQueue::DeliveryQueue(std::string name, std::unique_ptr<Link> link, std::size_t queue, double expiry_s,
                             Loss loss)
    : state_(std::make_shared<State>()) {
    state_->link = std::move(link);
    state_->capacity = queue;
    state_->expiry_s = expiry_s;
    state_->loss = std::move(loss);
    state_->counts.name = std::move(name);
    thread_ = std::thread([state = state_] { state->run(); });
}

DeliveryQueue::~DeliveryQueue() { end(Deadline::clock::now()); }

void DeliveryQueue::post(Message message) {
    State& state = *state_;
    const std::scoped_lock lock(state.mutex);
    if (message.triggers.empty() && 2 * state.queue.size() >= state.capacity) return;
    state.queue.push_back({std::move(message), after(state.expiry_s)});
    while (state.queue.size() > state.capacity) {
        state.counts.failing = true;
        state.give_up_first(state.queue, "The queue was full");
    }
    state.changed.notify_all();
}

TriggerCounts::Receiver DeliveryQueue::counts() const {
    const std::scoped_lock lock(state_->mutex);
    TriggerCounts::Receiver counts = state_->counts;
    counts.queued = std::ssize(state_->queue);
    return counts;
}

void DeliveryQueue::end(Deadline deadline) {
    if (!thread_.joinable()) return;
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    state.ending = true;
    state.changed.notify_all();
    state.changed.wait_until(lock, deadline, [&] { return state.queue.empty() && state.leaving.empty(); });
    const bool held = !state.leaving.empty();
    state.give_up_all("The receiver had not taken it when hodr ended");
    state.ended = true;
    state.changed.notify_all();
    lock.unlock();
    held ? thread_.detach() : thread_.join();
}

}  // namespace hd
