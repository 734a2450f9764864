#pragma once

#include <atomic>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "hd/input.hpp"
#include "pipeline/input/streams/byte_stream.hpp"

namespace hd::stream {

/// What an observation's header and first spectra say.
struct StreamHeader {
    Header header;  ///< with `endless` samples
    Packing packing;
    bool interleaved = false;  ///< a channel's products lie together, unlike in a Packing
    std::string fingerprint;   ///< eight hexadecimal digits, the same whenever the same observation is sent

    /// The bytes of 8 spectra, which are whole at any depth.
    [[nodiscard]] std::int64_t octet() const { return packing.bytes(8, header.channels()); }
};

/// Cuts a stream into observations, the same however its bytes are cut. An observation ends with its transfer, or where
/// another header begins as its own did.
///
/// One thread at a time may read. Every wait ends soon after its `stop` is asked.
class ObservationReader {
public:
    /// It ends once the stream has brought nothing for `idle_s`, unless that is 0.
    ObservationReader(std::string name, std::unique_ptr<ByteStream> stream, InputOptions options, double idle_s = 0);

    /// Skips what is left of the observation, and waits for the next. Nothing if there will be none, or on `stop`.
    /// Throws InputError for one that cannot be read; it may then be called again.
    std::optional<StreamHeader> next(const std::stop_token& stop);

    /// Waits for some of the observation's data. 0 at their end, or on `stop`.
    std::size_t read(std::span<char> out, const std::stop_token& stop);
    /// Discards data up to byte `position`. Returns whether any follow.
    bool skip_to(std::int64_t position, const std::stop_token& stop);
    /// Bytes of the observation's data that were read or skipped.
    [[nodiscard]] std::int64_t position() const { return position_; }

    // Any thread may ask these.
    /// How long the wait for bytes has lasted; 0 if nobody waits.
    [[nodiscard]] double silent_s() const;
    [[nodiscard]] bool reachable() const { return reachable_; }

private:
    using Clock = std::chrono::steady_clock;
    struct Parsed;

    [[nodiscard]] std::string_view held() const { return std::string_view(buffer_).substr(begin_, end_ - begin_); }
    bool receive(const std::stop_token& stop);
    bool hold(std::size_t bytes, const std::stop_token& stop);
    bool extend(const std::stop_token& stop);
    void use(std::size_t bytes);
    std::optional<Parsed> read_sigproc(const std::stop_token& stop);
    std::optional<Parsed> read_dada(const std::stop_token& stop);
    std::optional<StreamHeader> read_start(const std::stop_token& stop);

    std::string name_;
    std::unique_ptr<ByteStream> stream_;
    InputOptions options_;
    double idle_s_;

    /// Bytes [begin_, end_) have come and are not yet used. The first `sure_` of them are known to be data.
    std::string buffer_;
    std::size_t begin_ = 0, end_ = 0, sure_ = 0;
    std::string mark_;             ///< how the next header would begin
    bool at_header_ = true;        ///< one follows the sure bytes
    bool transfer_ended_ = false;  ///< the transfer is over
    bool ended_ = false;           ///< and so is the stream
    std::int64_t position_ = 0;

    std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
    std::atomic<bool> reachable_ = true;
};

}  // namespace hd::stream
