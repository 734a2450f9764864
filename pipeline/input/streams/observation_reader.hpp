#pragma once

#include <atomic>
#include <functional>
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

    std::string header_checksum{};  ///< likewise, but of its header alone

    /// The bytes of 8 spectra, which are whole at any depth.
    [[nodiscard]] std::int64_t octet() const { return packing.bytes(8, header.channels()); }
};

/// When a source ends. 0 is no limit.
struct SourceLimits {
    std::int64_t observations = 0;  ///< headers, whether refused, joined or searched
    double idle_s = 0;              ///< without a byte
};

/// Cuts a stream into observations, the same however its bytes are cut. An observation ends with its transfer, or where
/// another header begins as its own did. One that follows promptly, with the same set-up and pointing and no gap in
/// time, is joined to it.
///
/// One thread at a time may read. Every wait ends soon after its `stop` is asked.
class ObservationReader {
public:
    /// Is told, on the thread that reads, the checksum of each header that is joined, and the sample at which it
    /// begins.
    using OnJoin = std::function<void(const std::string&, std::int64_t)>;

    ObservationReader(std::string name, std::unique_ptr<ByteStream> stream, InputOptions options,
                      SourceLimits limits = {}, OnJoin on_join = {});

    /// Skips what is left of the observation, and waits for the next. Nothing if there will be none, or on `stop`.
    /// Throws InputError for one that cannot be read; it may then be called again.
    std::optional<StreamHeader> next(const std::stop_token& stop);

    /// Waits for some of the observation's data. 0 at their end, or on `stop`.
    std::size_t read(std::span<char> out, const std::stop_token& stop);
    /// Discards data up to byte `position`. Returns whether any follow.
    bool skip_to(std::int64_t position, const std::stop_token& stop);
    /// At the end of the data, goes on into the next observation if it can be joined. read() does so by itself.
    bool join_next(const std::stop_token& stop);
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
    [[nodiscard]] bool is_last() const { return limits_.observations > 0 && headers_ >= limits_.observations; }
    [[nodiscard]] bool keeps_waiting(const std::stop_token& stop) const;
    std::size_t fetch(std::span<char> out, const std::stop_token& stop);
    std::size_t data_before_mark(std::string_view bytes);
    std::size_t read_directly(std::span<char> out, const std::stop_token& stop);
    bool await_header(const std::stop_token& stop);
    [[nodiscard]] bool continues(const Parsed& next) const;
    std::optional<Parsed> read_header(const std::stop_token& stop);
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
    SourceLimits limits_;
    OnJoin on_join_;
    std::int64_t headers_ = 0;
    StreamHeader current_;                                   ///< as its header has it
    Clock::time_point deadline_ = Clock::time_point::max();  ///< of the wait for one to join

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
