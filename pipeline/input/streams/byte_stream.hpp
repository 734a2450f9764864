#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace hd::stream {

/// About the longest that a stream waits in one call.
inline constexpr std::chrono::milliseconds longest_wait(100);

/// The bytes of one source, in transfers: a connection, one writer's use of a pipe, a file, an observation in a ring.
/// It connects and reconnects by itself. One thread at a time may use it.
class ByteStream {
public:
    enum class Outcome : std::uint8_t {
        bytes,
        silence,         ///< nothing yet
        absent,          ///< nothing yet, for the source cannot be reached
        transfer_ended,  ///< the transfer is over, and another may follow
        ended,           ///< and none will
    };
    struct Result {
        Outcome outcome;
        std::size_t bytes = 0;
    };

    ByteStream() = default;
    ByteStream(const ByteStream&) = delete;
    ByteStream& operator=(const ByteStream&) = delete;
    virtual ~ByteStream() = default;

    /// Fills some of `out`. Throws InputError if the source can never be read again.
    virtual Result read(std::span<char> out) = 0;
    /// Tells the rate of this transfer, so that a reader need not be woken for every packet.
    virtual void expect(double /*bytes_per_second*/) {}
};

/// The stream of "dada:KEY", "tcp://HOST:PORT", "-", or the path of a pipe or a file. It reads nothing yet.
/// Throws ConfigError for a name that makes no sense, and InputError for a path that cannot be read.
std::unique_ptr<ByteStream> open_bytes(const std::string& name);

/// That of "dada:KEY".
std::unique_ptr<ByteStream> open_ring(const std::string& name);

}  // namespace hd::stream
