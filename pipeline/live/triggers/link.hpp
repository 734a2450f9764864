#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "hd/error.hpp"
#include "pipeline/base/sockets/address.hpp"

namespace hd {

using Deadline = std::chrono::steady_clock::time_point;

/// The instant `seconds` from now.
inline Deadline after(double seconds) {
    return Deadline::clock::now() + std::chrono::round<Deadline::duration>(std::chrono::duration<double>(seconds));
}

/// A receiver has understood a message and will not have it, so that another try is useless.
struct Refusal : OutputError {
    using OutputError::OutputError;
};

/// The way to one receiver. One thread at a time may use it.
class Link {
public:
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() = default;

    /// Whether several messages may be delivered as one, end to end.
    [[nodiscard]] virtual bool joins() const { return false; }

    /// Returns once the receiver has the message, as far as that can be known, or throws the reason why not.
    /// A file system or a name server that hangs may hold it past the deadline.
    virtual void deliver(std::string_view body, Deadline deadline) = 0;
};

/// Appends to a file or a named pipe, and begins a new file when the old one has been moved away.
std::unique_ptr<Link> file_link(std::filesystem::path path);

/// The same, but a file of `most_bytes` is renamed from NAME.EXT to NAME.1.EXT, in place of the one before.
std::unique_ptr<Link> log_link(std::filesystem::path path, std::int64_t most_bytes);

/// As file_link(), but it makes the file now. Throws OutputError if it cannot, or if the file holds other than JSON.
std::unique_ptr<Link> json_file_link(std::filesystem::path path);

/// Gives each message a file of its own, named by the time of writing. Throws OutputError if there can be no folder.
std::unique_ptr<Link> folder_link(std::filesystem::path folder, std::string extension);

/// A datagram for each message.
std::unique_ptr<Link> udp_link(Address address);

enum class TcpStyle : std::uint8_t {
    stream,    ///< one connection carries all the messages
    one_shot,  ///< each has a connection, whose end is the message's end
    voevent    ///< the VOEvent Transport Protocol, as an author: each has a connection, a length and a reply
};
std::unique_ptr<Link> tcp_link(Address address, TcpStyle style);

/// Throws OutputError, or a Refusal, unless a broker's reply says that it has taken the event.
void check_acknowledgement(std::string_view reply);

}  // namespace hd
