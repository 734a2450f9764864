#pragma once

#include <memory>
#include <string>

#include "pipeline/base/sockets/address.hpp"
#include "pipeline/live/coincide/messages.hpp"

namespace hd::beams {

/// Takes TCP connections and UDP datagrams on one port, and decodes them on the thread that calls it.
class Listener {
public:
    /// `recipient` must outlive it. Throws InputError if the port cannot be had.
    Listener(const Address& address, const Recipient& recipient);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    /// HOST:PORT, with the port that was chosen for 0.
    [[nodiscard]] std::string address() const;

    /// Handles what arrives within this time.
    void serve(double seconds);
    /// Handles what has arrived already, and ends every connection's message.
    void end();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace hd::beams
