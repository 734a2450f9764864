// A PSRDADA ring is two: headers under KEY + 1, and data under KEY, each in blocks that a reader takes and clears.
// The library's waits have no end and its state outlives a reader, so a block is only taken once it is there, and is
// copied and cleared at once. A reader that is stopped or killed thus leaves the ring fit for the next.

#include <spdlog/spdlog.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <thread>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/input/files/dada.hpp"
#include "pipeline/input/streams/byte_stream.hpp"
#include "pipeline/input/streams/psrdada.hpp"

namespace hd::stream {
namespace {

std::uint32_t key_of(std::string_view name) {
    std::string_view digits = name.substr(name.find(':') + 1);
    if (digits.starts_with("0x")) digits.remove_prefix(2);
    std::uint32_t key = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), key, 16);
    if (error != std::errc() || end != digits.end() || key == 0) {
        throw ConfigError(fmt::format("{}: a ring's key is a hexadecimal number, as in dada:dada or dada:a000.", name));
    }
    return key;
}

/// Thrown when a ring is not there, or is no longer.
struct Unavailable {
    const char* why;
};

/// A reader's place at one of the two rings.
class RingReader {
public:
    RingReader(const std::string& name, std::uint32_t key) : library_(psrdada::library(name)) {
        if (::shmget(static_cast<key_t>(key), 0, 0) < 0 || library_.connect(&ring_, static_cast<key_t>(key)) < 0) {
            throw Unavailable{"there is no such ring"};
        }
        if (ring_.after_shared != ring_.shared + 1) {
            library_.disconnect(&ring_);
            input::refuse(name,
                          "this PSRDADA lays out its rings otherwise than hodr knows. Use one from 2019 to 2025.");
        }
    }
    RingReader(const RingReader&) = delete;
    RingReader& operator=(const RingReader&) = delete;
    /// To unlock in the middle of a transfer would send the next reader back to its start. The system frees the lock
    /// when the process ends.
    ~RingReader() {
        if (library_.is_reader(&ring_) != 0 && !begun() && !gone_) library_.unlock_read(&ring_);
        library_.disconnect(&ring_);
    }

    void lock() {
        if (ring_.shared->gpu >= 0) throw Unavailable{"its blocks are in a GPU's memory"};
        if (::semctl(ring_.connection_semaphores, psrdada::reader_semaphore, GETVAL) <= 0)
            throw Unavailable{"it has all its readers"};
        const std::array left = ring_.shared->reader_states;
        if (library_.lock_read(&ring_) < 0) throw Unavailable{"it cannot be locked"};
        // The library takes any reader that died to have been in a transfer.
        if (begun() && left[ring_.reader] != ring_.state) await_next_transfer();
    }

    void await_next_transfer() {
        writer_.reset();
        if (library_.unlock_read(&ring_) < 0 || library_.lock_read(&ring_) < 0) lose();
    }

    [[nodiscard]] bool begun() { return library_.sod(&ring_) != 0; }
    [[nodiscard]] bool finished() { return library_.eod(&ring_) != 0; }
    /// Bytes of this transfer that have been cleared.
    [[nodiscard]] std::int64_t position() { return library_.tell_read(&ring_); }

    [[nodiscard]] bool has_writer() const {
        return ::semctl(ring_.connection_semaphores, psrdada::writer_semaphore, GETVAL) <= 0;
    }

    /// Whether another process has taken over the writing of this transfer since the first call.
    bool writer_changed() {
        const int writer = ::semctl(ring_.connection_semaphores, psrdada::writer_semaphore, GETPID);
        if (writer < 0 || ring_.shared->writer_transfer != ring_.shared->reader_transfers[ring_.reader])
            return false;  // it has its end
        return std::exchange(writer_, writer).value_or(writer) != writer;
    }

    /// Waits a little for a full block, and leaves it there.
    bool ready() {
        std::array<sembuf, 2> take_and_return{{{psrdada::full_semaphore, -1, 0}, {psrdada::full_semaphore, 1, 0}}};
        const timespec wait{.tv_sec = 0, .tv_nsec = std::chrono::nanoseconds(longest_wait).count()};
        if (::semtimedop(ring_.data_semaphores[ring_.reader], take_and_return.data(), 2, &wait) == 0) return true;
        if (errno != EAGAIN && errno != EINTR) lose();
        return false;
    }

    void take(std::string& block) {
        std::uint64_t bytes = 0;
        const char* start = library_.get_next_read(&ring_, &bytes);
        if (start == nullptr) lose();
        block.assign(start, bytes);
        if (library_.mark_cleared(&ring_) < 0) lose();
    }

    /// The block that was cleared last; empty if the writer may have used it again.
    std::string last_taken() {
        const std::uint64_t taken = ring_.shared->taken[ring_.reader];
        const std::uint64_t blocks = ring_.shared->blocks;
        if (taken == 0 || ring_.shared->written >= taken + blocks) return {};
        return {ring_.blocks[(taken - 1) % blocks], ring_.shared->block_bytes};
    }

private:
    [[noreturn]] void lose() {
        gone_ = true;
        throw Unavailable{"the ring was destroyed"};
    }

    const psrdada::Library& library_;
    psrdada::Connection ring_;
    std::optional<int> writer_;
    bool gone_ = false;
};

/// Presents each observation as a DADA file would hold it.
class RingStream final : public ByteStream {
public:
    explicit RingStream(std::string name) : name_(std::move(name)), key_(key_of(name_)) { psrdada::library(name_); }

    Result read(std::span<char> out) override {
        try {
            if (!data_) attach();
            if (spoiled_) return await_destruction();
            if (given_ == block_.size()) {
                if (const Outcome outcome = advance(); outcome != Outcome::bytes) return {outcome};
            }
        } catch (const Unavailable& problem) {
            data_.reset();
            headers_.reset();
            spoiled_ = false;
            if (std::exchange(told_, problem.why) != problem.why) spdlog::warn("{}: {}. Waiting.", name_, problem.why);
            if (std::exchange(observing_, false)) return {Outcome::transfer_ended};
            std::this_thread::sleep_for(longest_wait);
            return {Outcome::absent};
        }
        const std::size_t count = block_.copy(out.data(), out.size(), given_);
        given_ += count;
        return {count > 0 ? Outcome::bytes : Outcome::silence, count};
    }

private:
    void attach() {
        headers_.emplace(name_, key_ + 1);
        data_.emplace(name_, key_);
        headers_->lock();
        data_->lock();
        told_ = {};
        if (!data_->begun()) return;
        spdlog::info("{}: going on from byte {} of an observation.", name_, data_->position());
        block_ = headers_->last_taken();
        present_header(data_->position());
    }

    Outcome advance() {
        if (observing_ && data_->finished()) {
            data_->await_next_transfer();
            observing_ = false;
            return Outcome::transfer_ended;
        }
        if (observing_) return next_block();
        // A header is left in the ring until its data have begun, so that it cannot be lost with this process.
        if (!headers_->ready() || !data_->ready()) return Outcome::silence;
        headers_->take(block_);
        const bool empty = block_.empty();  // a writer's farewell
        std::string first;
        if (!empty) data_->take(first);
        if (headers_->finished()) headers_->await_next_transfer();
        if (empty) {
            given_ = 0;
            return Outcome::silence;
        }
        present_header(0);
        block_ += first;
        return Outcome::bytes;
    }

    /// A writer that dies marks no end, and leaves its block open. The next one's data would seem to go on from its
    /// own, and would lie a block late for good.
    Outcome next_block() {
        const bool deserted = !data_->has_writer();  // asked first, since a writer marks the end before it leaves
        const bool ready = data_->ready();
        if (data_->writer_changed() || (deserted && !ready)) return give_up();
        if (!ready) return Outcome::silence;
        data_->take(block_);
        given_ = 0;
        return Outcome::bytes;
    }

    Outcome give_up() {
        spdlog::error("{}: its writer died, which leaves a ring out of step. Destroy it and make it again.", name_);
        spoiled_ = true;
        observing_ = false;
        return Outcome::transfer_ended;
    }

    Result await_destruction() {
        if (data_->ready()) std::this_thread::sleep_for(longest_wait);
        return {Outcome::absent};
    }

    void present_header(std::int64_t skipped) {
        block_ = input::dada_header_after(block_, skipped);
        given_ = 0;
        observing_ = true;
    }

    std::string name_;
    std::uint32_t key_;
    std::optional<RingReader> headers_, data_;
    std::string block_;
    std::size_t given_ = 0;  ///< of block_
    bool observing_ = false;
    bool spoiled_ = false;
    std::string_view told_;
};

}  // namespace

std::unique_ptr<ByteStream> open_ring(const std::string& name) { return std::make_unique<RingStream>(name); }

}  // namespace hd::stream
