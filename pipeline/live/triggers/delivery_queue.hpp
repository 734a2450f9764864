#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/live/triggers/dispatcher.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd {

struct Message {
    std::string body;
    std::vector<std::string> triggers;  ///< those that it carries, as JSON; it is they that are counted
};

/// The messages that wait for one receiver, and the thread that delivers them in order. Any thread may call it.
/// A thread that its receiver holds past the end is left behind.
class DeliveryQueue {
public:
    /// Is told of each message that is given up, and why. It must not wait, and is never called after end().
    using Loss = std::function<void(const Message&, const std::string&)>;

    /// A full queue gives up its oldest message. A failure gives up those older than `expiry_s`.
    DeliveryQueue(std::string name, std::unique_ptr<Link> link, std::size_t queue, double expiry_s, Loss loss);
    DeliveryQueue(const DeliveryQueue&) = delete;
    DeliveryQueue& operator=(const DeliveryQueue&) = delete;
    /// Calls end(), without waiting for the receiver.
    ~DeliveryQueue();

    /// A message without triggers is left out when the queue is half full.
    void post(Message message);
    /// All but `waiting`.
    [[nodiscard]] TriggerCounts::Receiver counts() const;

    /// Delivers until all has gone, an attempt fails or the deadline passes, and gives up the rest.
    /// Nothing may be posted afterwards.
    void end(Deadline deadline);

private:
    struct State;
    std::shared_ptr<State> state_;
    std::thread thread_;
};

}  // namespace hd
