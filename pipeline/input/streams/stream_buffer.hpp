#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "hd/settings.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/streams/observation_reader.hpp"

namespace hd::stream {

/// How far the data may run ahead of the search, and what happens then.
struct BufferLimit {
    double seconds = 8;  ///< raised to what the search needs at once
    bool drop = false;   ///< end the buffer and discard what follows, where otherwise the sender would have to wait
};

/// A stretch of bytes in blocks of one size, which copies share.
class Blocks {
public:
    /// It is empty, and begins at byte `first`.
    Blocks(std::int64_t block_bytes, std::int64_t first);

    /// The room from byte `at`, which is the end of the stretch, to the end of its block.
    std::span<char> room(std::int64_t at);
    void forget(std::int64_t before);
    [[nodiscard]] std::int64_t first() const { return first_block_ * block_bytes_; }
    [[nodiscard]] Blocks part(std::int64_t from, std::int64_t to) const;
    /// Bytes [from, to), as far as they are in one block.
    [[nodiscard]] std::span<const std::byte> front(std::int64_t from, std::int64_t to) const;

private:
    struct Pool;

    std::shared_ptr<Pool> pool_;  ///< of blocks that nobody holds; made with the first
    std::int64_t block_bytes_;
    std::int64_t first_block_;
    std::deque<std::shared_ptr<char[]>> blocks_;
};

/// The spectra of a stream between their arrival and the search. A thread of its own takes them from a reader, from
/// its position, which must be that of a multiple of 8 spectra. It holds memory only
/// for what is still wanted. Any thread may call it.
class StreamBuffer : public input::DescribedSource {
public:
    struct State {
        std::int64_t received = 0;  ///< the end of the spectra
        bool full = false;          ///< the sender is held up, or data are being dropped
        bool ended = false;
        bool failed = false;  ///< it ended because the source could not be read
        double busy_s = 0;    ///< since the start, less the time for which the search waited for data
    };

    /// Nothing else may use `reader` while this lives. The spectra end when `stop` is asked.
    StreamBuffer(ObservationReader& reader, const StreamHeader& arrival, const Settings& settings, BufferLimit limit,
                 const std::stop_token& stop);

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override;
    void read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                       std::byte* out) const override;
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override;
    [[nodiscard]] std::int64_t available() const override { return state().received; }
    [[nodiscard]] std::int64_t first() const override { return first_; }
    void hold(std::int64_t samples) const override;
    void release(std::int64_t before) const override;

    /// Keeps released spectra from `first` on, but at most the last `most` of them, until it is called again.
    void keep(std::int64_t first, std::int64_t most);
    /// A source that can read what is now held of spectra [first, end), for as long as it lives. Narrows them to that.
    /// Null if none is.
    std::unique_ptr<Source> excerpt(std::int64_t& first, std::int64_t& end) const;

    [[nodiscard]] State state() const;

private:
    using Clock = std::chrono::steady_clock;

    void receive(ObservationReader& reader, const std::stop_token& stop);
    std::span<char> await_room(const std::stop_token& stop);
    [[nodiscard]] Blocks blocks_of(std::int64_t first, std::int64_t count) const;
    void end();
    void forget() const;
    void count_waiter(int change) const;
    [[nodiscard]] std::int64_t spectra_in(std::int64_t bytes) const { return bytes * 8 / octet_; }

    std::int64_t octet_;  ///< bytes of 8 spectra
    bool interleaved_;
    bool drop_;
    std::int64_t first_;

    mutable std::mutex mutex_;  ///< guards all that follows
    mutable std::condition_variable_any arrived_, room_;
    mutable std::int64_t capacity_;  ///< spectra beyond those released
    mutable Blocks blocks_;
    std::int64_t received_bytes_;
    mutable State state_;
    mutable std::int64_t released_, held_ = 0;
    std::int64_t kept_ = 0, most_kept_ = 0;
    mutable std::int64_t soonest_ = endless;  ///< the fewest spectra that a thread waits for
    mutable int waiters_ = 0, most_waiters_ = 1;
    mutable Clock::time_point counted_ = Clock::now();  ///< up to which busy_s counts

    std::jthread receiver_;
    std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace hd::stream
