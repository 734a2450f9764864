#include "pipeline/input/streams/stream_buffer.hpp"

#include <spdlog/spdlog.h>
#include <sys/mman.h>

#include <algorithm>

#include "hd/ingest.hpp"
#include "pipeline/input/files/channel_range.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/dada.hpp"

namespace hd::stream {
namespace {

constexpr std::int64_t small_block_bytes = 256 << 10;
constexpr std::int64_t huge_page_bytes = 2 << 20;

/// Whole groups of 8 spectra. A stream that fills a huge page in a second gets those, which cost far fewer faults.
std::int64_t block_bytes_for(const StreamHeader& stream) {
    const bool fast = static_cast<double>(stream.octet()) / (8 * stream.header.tsamp) >= huge_page_bytes;
    return std::max<std::int64_t>((fast ? huge_page_bytes : small_block_bytes) / stream.octet(), 1) * stream.octet();
}

/// A search begins by reading ahead by some chunks, and must not find its first data dropped.
std::int64_t least_capacity(const Header& header, const Settings& settings) {
    return std::max<std::int64_t>(std::llround(2 / header.tsamp), 2048) + 2 * settings.block_samples;
}

void copy_spectra(const Blocks& blocks, const Source& source, bool interleaved, std::int64_t first, std::int64_t count,
                  std::byte* out) {
    const std::int64_t from = source.packing().bytes(first, source.header().channels());
    const std::int64_t size = source.packing().bytes(count, source.header().channels());
    for (std::byte* to = out; to < out + size;)
        to = std::ranges::copy(blocks.front(from + (to - out), from + size), to).out;
    if (interleaved) input::separate_products({out, out + size}, source.header().channels(), source.packing());
}

class Excerpt final : public input::DescribedSource {
public:
    Excerpt(const Source& whole, Blocks blocks, bool interleaved)
        : DescribedSource(whole.header(), whole.packing()), blocks_(std::move(blocks)), interleaved_(interleaved) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        copy_spectra(blocks_, *this, interleaved_, first, count, out);
    }

private:
    Blocks blocks_;
    bool interleaved_;
};

struct OwnReader {
    std::unique_ptr<ObservationReader> reader;
};

/// A buffer whose reader outlives it.
class Stream final : OwnReader, public StreamBuffer {
public:
    Stream(std::unique_ptr<ObservationReader> own, const StreamHeader& arrival, const Settings& settings,
           const std::stop_token& stop)
        : OwnReader{std::move(own)}, StreamBuffer(*reader, arrival, settings, {}, stop) {}
};

}  // namespace

struct Blocks::Pool : std::enable_shared_from_this<Pool> {
    Pool() = default;
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() {
        for (char* block : spare) std::free(block);
    }

    std::shared_ptr<char[]> take(std::int64_t bytes) {
        std::unique_lock lock(mutex);
        char* const block = spare.empty() ? allocate(bytes) : spare.back();
        if (!spare.empty()) spare.pop_back();
        lock.unlock();
        return {block, [pool = shared_from_this()](char* used) {
                    const std::scoped_lock returning(pool->mutex);
                    pool->spare.push_back(used);
                }};
    }

    static char* allocate(std::int64_t bytes) {
        const bool huge = 2 * bytes > huge_page_bytes;
        const std::int64_t unit = huge ? huge_page_bytes : 64;
        const std::int64_t whole = (bytes + unit - 1) / unit * unit;
        void* const block = std::aligned_alloc(unit, whole);
        if (block == nullptr) throw std::bad_alloc();
        if (huge) ::madvise(block, whole, MADV_HUGEPAGE);
        return static_cast<char*>(block);
    }

    std::mutex mutex;
    std::vector<char*> spare;
};

Blocks::Blocks(std::int64_t block_bytes, std::int64_t first)
    : block_bytes_(block_bytes), first_block_(first / block_bytes) {}

std::span<char> Blocks::room(std::int64_t at) {
    if (!pool_) pool_ = std::make_shared<Pool>();
    if (at >= first() + std::ssize(blocks_) * block_bytes_) {
        blocks_.push_back(pool_->take(block_bytes_));
    }
    return std::span(blocks_.back().get(), block_bytes_).subspan(at % block_bytes_);
}

void Blocks::forget(std::int64_t before) {
    for (; first() + block_bytes_ <= before; ++first_block_) blocks_.pop_front();
}

Blocks Blocks::part(std::int64_t from, std::int64_t to) const {
    Blocks part(block_bytes_, from);
    for (std::int64_t i = part.first_block_; i * block_bytes_ < to; ++i)
        part.blocks_.push_back(blocks_.at(i - first_block_));
    return part;
}

std::span<const std::byte> Blocks::front(std::int64_t from, std::int64_t to) const {
    const std::span block(blocks_.at(from / block_bytes_ - first_block_).get(), block_bytes_);
    return std::as_bytes(block.subspan(from % block_bytes_, std::min(to - from, block_bytes_ - from % block_bytes_)));
}

StreamBuffer::StreamBuffer(ObservationReader& reader, const StreamHeader& arrival, const Settings& settings,
                           BufferLimit limit, const std::stop_token& stop)
    : DescribedSource(arrival.header, arrival.packing),
      octet_(arrival.octet()),
      interleaved_(arrival.interleaved),
      drop_(limit.drop),
      first_(spectra_in(reader.position())),
      capacity_(
          std::max(static_cast<std::int64_t>(limit.seconds / header().tsamp), least_capacity(header(), settings))),
      blocks_(block_bytes_for(arrival), reader.position()),
      received_bytes_(reader.position()),
      state_{.received = first_},
      released_(first_),
      receiver_([this, &reader](const std::stop_token& own) { receive(reader, own); }),
      on_stop_(stop, [this] { receiver_.request_stop(); }) {}

/// Empty if there will be none.
std::span<char> StreamBuffer::await_room(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] { return state_.received < released_ + capacity_; };
    state_.full = !has_room();
    if (drop_ ? state_.full : !room_.wait(lock, stop, has_room)) return {};
    return blocks_.room(received_bytes_);
}

void StreamBuffer::receive(ObservationReader& reader, const std::stop_token& stop) try {
    for (std::span<char> room = await_room(stop); !room.empty(); room = await_room(stop)) {
        const std::size_t count = reader.read(room, stop);
        if (count == 0) return end();
        const std::scoped_lock lock(mutex_);
        received_bytes_ += static_cast<std::int64_t>(count);
        state_.received = spectra_in(received_bytes_);
        if (state_.received < soonest_) continue;
        soonest_ = endless;
        arrived_.notify_all();
    }
    end();
    if (drop_) reader.skip_to(input::max_bytes, stop);
} catch (const std::exception& error) {  // what has come is still searched
    spdlog::error("{}", error.what());
    const std::scoped_lock lock(mutex_);
    state_.failed = state_.ended = true;
    arrived_.notify_all();
}

void StreamBuffer::end() {
    const std::scoped_lock lock(mutex_);
    state_.ended = true;
    arrived_.notify_all();
}

/// A search may have several threads that wait, and is busy unless they all do.
void StreamBuffer::count_waiter(int change) const {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> passed = now - std::exchange(counted_, now);
    if (waiters_ < most_waiters_) state_.busy_s += passed.count();
    waiters_ += change;
    most_waiters_ = std::max(most_waiters_, waiters_);
}

std::int64_t StreamBuffer::await(std::int64_t samples) const {
    std::unique_lock lock(mutex_);
    if (state_.received < samples && !state_.ended) {
        capacity_ = std::max(capacity_, samples - released_);
        room_.notify_all();
        count_waiter(1);
        while (state_.received < samples && !state_.ended) {
            soonest_ = std::min(soonest_, samples);
            arrived_.wait(lock);
        }
        count_waiter(-1);
    }
    return std::min(samples, state_.received);
}

Blocks StreamBuffer::blocks_of(std::int64_t first, std::int64_t count) const {
    const std::scoped_lock lock(mutex_);
    return blocks_.part(bytes(first), bytes(first + count));
}

void StreamBuffer::read(std::int64_t first, std::int64_t count, std::byte* out) const {
    copy_spectra(blocks_of(first, count), *this, interleaved_, first, count, out);
}

void StreamBuffer::read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                                 std::byte* out) const {
    const Blocks blocks = blocks_of(first, count);
    const input::ChannelRange range(*this, first_channel, channels, interleaved_);
    std::byte* to = out;
    for (std::int64_t from = bytes(first); from < bytes(first + count);) {
        const std::span<const std::byte> spectra = blocks.front(from, bytes(first + count));
        to = range.copy(spectra.data(), spectra_in(std::ssize(spectra)), to);
        from += std::ssize(spectra);
    }
    if (interleaved_) input::separate_products({out, to}, channels, packing());
}

void StreamBuffer::forget() const {
    const std::int64_t first =
        std::max(std::min({released_ - held_, std::max(kept_, released_ - most_kept_), state_.received}), first_);
    blocks_.forget(bytes(first / 8 * 8));
}

void StreamBuffer::hold(std::int64_t samples) const {
    const std::scoped_lock lock(mutex_);
    held_ = samples;
}

void StreamBuffer::release(std::int64_t before) const {
    const std::scoped_lock lock(mutex_);
    released_ = std::max(released_, before);
    forget();
    room_.notify_all();
}

void StreamBuffer::keep(std::int64_t first, std::int64_t most) {
    const std::scoped_lock lock(mutex_);
    kept_ = first;
    most_kept_ = most;
    forget();
}

std::unique_ptr<Source> StreamBuffer::excerpt(std::int64_t& first, std::int64_t& end) const {
    const std::scoped_lock lock(mutex_);
    first = std::max({first, first_, spectra_in(blocks_.first())});
    end = std::min(end, state_.received);
    if (first >= end) return nullptr;
    return std::make_unique<Excerpt>(*this, blocks_.part(bytes(first), bytes(end)), interleaved_);
}

StreamBuffer::State StreamBuffer::state() const {
    const std::scoped_lock lock(mutex_);
    count_waiter(0);
    return state_;
}

}  // namespace hd::stream

namespace hd {

std::unique_ptr<Source> open_stream(const std::string& name, const InputOptions& options,
                                    const std::function<Settings(const Header&)>& settings_for,
                                    const std::stop_token& stop) {
    auto reader = std::make_unique<stream::ObservationReader>(name, stream::open_bytes(name), options,
                                                              stream::SourceLimits{.observations = 1});
    const auto arrival = reader->next(stop);
    return arrival ? std::make_unique<stream::Stream>(std::move(reader), *arrival, settings_for(arrival->header), stop)
                   : nullptr;
}

}  // namespace hd
