#include "pipeline/input/streams/byte_stream.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>
#include <thread>

#include "pipeline/base/sockets/network.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::stream {
namespace {

using Clock = std::chrono::steady_clock;
using Outcome = ByteStream::Outcome;

std::string last_error() { return std::generic_category().message(errno); }

bool await_readable(const Descriptor& file) {
    pollfd wanted{.fd = file.get(), .events = POLLIN, .revents = 0};
    return ::poll(&wanted, 1, longest_wait.count()) > 0;
}

/// Of a call that returned `count`. A failure is `ended`, with errno set.
ByteStream::Result result_of(ssize_t count) {
    if (count > 0) return {Outcome::bytes, static_cast<std::size_t>(count)};
    if (count == 0) return {Outcome::transfer_ended};
    return {errno == EAGAIN || errno == EINTR ? Outcome::silence : Outcome::ended};
}

Descriptor open_path(const std::string& path) {
    Descriptor opened(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!opened) input::refuse(path, "cannot open it: {}.", last_error());
    return opened;
}

/// A pipe with a name of its own takes one writer after another.
class PipeStream final : public ByteStream {
public:
    PipeStream(std::string name, Descriptor pipe, bool named)
        : name_(std::move(name)), pipe_(std::move(pipe)), named_(named) {
        std::array<int, 2> ends{};
        if (!enlarge(pipe_) || named_ || ::pipe2(ends.data(), O_CLOEXEC) != 0) return;
        relay_out_ = Descriptor(ends[0]);
        relay_in_ = Descriptor(ends[1]);
        if (!enlarge(relay_in_)) relay_in_ = {};
    }

    Result read(std::span<char> out) override {
        if (relayed_ == 0 && !await_readable(pipe_)) return {Outcome::silence};
        if (relayed_ == 0 && relay_in_) {
            const ssize_t count =
                ::splice(pipe_.get(), nullptr, relay_in_.get(), nullptr, pipe_bytes, SPLICE_F_NONBLOCK);
            relayed_ = std::max<ssize_t>(count, 0);
        }
        const Result result = result_of(::read((relayed_ > 0 ? relay_out_ : pipe_).get(), out.data(), out.size()));
        relayed_ -= std::min(relayed_, result.bytes);
        if (result.outcome == Outcome::ended) input::refuse(name_, "cannot read it: {}.", last_error());
        if (result.outcome != Outcome::transfer_ended) return result;
        if (!named_) return {Outcome::ended};
        pipe_ = open_path(name_);  // before the old one closes, or the next writer could find no reader
        enlarge(pipe_);
        return result;
    }

private:
    static constexpr int pipe_bytes = 1 << 20;

    /// False if it is no pipe, or the system does not allow it.
    static bool enlarge(const Descriptor& pipe) { return ::fcntl(pipe.get(), F_SETPIPE_SZ, pipe_bytes) >= 0; }

    std::string name_;
    Descriptor pipe_;
    bool named_;
    /// A pipe is locked while either end copies. Its pages are moved to this one, so that both ends can copy at once.
    Descriptor relay_in_, relay_out_;
    std::size_t relayed_ = 0;
};

/// A file is followed for as long as it holds what has been read from it. So a longer copy of it is the same transfer,
/// whether it takes the file's name or is written over it, and any other file is the next.
class FileStream final : public ByteStream {
public:
    FileStream(std::string name, Descriptor file) : name_(std::move(name)), file_(std::move(file)) {}

    Result read(std::span<char> out) override {
        // Asked first, so that its final bytes are still read.
        const bool replaced = !file_.is_at(name_) && ::access(name_.c_str(), F_OK) == 0;
        const ssize_t got = ::pread(file_.get(), out.data(), out.size(), position_);
        if (got < 0 && errno != EINTR) input::refuse(name_, "cannot read at byte {}: {}.", position_, last_error());
        // Asked last, so that these bytes cannot be another file's.
        if (differs(head_, 0) || differs(tail_, position_ - std::ssize(tail_))) {
            position_ = 0;
            head_ = tail_ = "";
            return {Outcome::transfer_ended};
        }
        if (got > 0) {
            remember({out.data(), static_cast<std::size_t>(got)});
            return result_of(got);
        }
        if (got == 0 && replaced) {
            file_ = open_path(name_);
            return {Outcome::silence};
        }
        if (!std::exchange(told_, true)) spdlog::info("{}: waiting for it to grow.", name_);
        std::this_thread::sleep_for(longest_wait / 5);
        return {Outcome::silence};
    }

private:
    /// Enough for a header and some noise.
    static constexpr std::size_t compared_bytes = 16 << 10;

    /// As far as the file now reaches.
    [[nodiscard]] bool differs(const std::string& earlier, off_t at) const {
        std::string now(earlier.size(), '\0');
        now.resize(std::max<ssize_t>(::pread(file_.get(), now.data(), now.size(), at), 0));
        return !earlier.starts_with(now);
    }

    void remember(std::string_view bytes) {
        position_ += std::ssize(bytes);
        head_ += bytes.substr(0, compared_bytes - head_.size());
        tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), compared_bytes));
        tail_.erase(0, tail_.size() - std::min(tail_.size(), compared_bytes));
    }

    std::string name_;
    Descriptor file_;
    off_t position_ = 0;
    std::string head_, tail_;  ///< the first and the last bytes that were read
    bool told_ = false;
};

class TcpStream final : public ByteStream {
public:
    explicit TcpStream(std::string name) : name_(std::move(name)), address_(tcp_address(name_)) {}

    Result read(std::span<char> out) override {
        if (!socket_ && !connect()) return {failing_ ? Outcome::absent : Outcome::silence};
        await_readable(socket_);  // after the wait there may be fewer bytes than end it
        const Result result = result_of(::recv(socket_.get(), out.data(), out.size(), MSG_DONTWAIT));
        if (result.outcome == Outcome::bytes || result.outcome == Outcome::silence) return result;
        if (result.outcome == Outcome::ended) spdlog::warn("{}: the connection broke: {}.", name_, last_error());
        socket_ = {};
        return {Outcome::transfer_ended};
    }

    void expect(double bytes_per_second) override {
        const int least = static_cast<int>(std::clamp(bytes_per_second * gathered_s, 1.0, 1e6));
        ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVLOWAT, &least, sizeof least);
    }

private:
    static constexpr double gathered_s = 0.01;  ///< of data for each time that the reader is woken
    static constexpr std::chrono::milliseconds between_attempts{250};

    bool connect() {
        if (Clock::now() < next_attempt_) {
            std::this_thread::sleep_until(std::min(next_attempt_, Clock::now() + longest_wait));
            return false;
        }
        std::string why;
        socket_ = connect_to(address_, why);
        next_attempt_ = Clock::now() + between_attempts;
        if (!socket_ && !failing_) spdlog::warn("{}: cannot connect: {}. Trying until it answers.", name_, why);
        failing_ = !socket_;
        return !failing_;
    }

    std::string name_;
    Address address_;
    Descriptor socket_;
    Clock::time_point next_attempt_;
    bool failing_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> open_bytes(const std::string& name) {
    if (input::lower_case(name).starts_with("dada:")) return open_ring(name);
    if (name.find("://") != std::string::npos) return std::make_unique<TcpStream>(name);
    if (name == "-") return std::make_unique<PipeStream>(name, Descriptor(::dup(STDIN_FILENO)), false);
    Descriptor opened = open_path(name);
    struct stat status = {};
    ::fstat(opened.get(), &status);
    if (S_ISDIR(status.st_mode)) input::refuse(name, "this is a folder. Name a pipe or a file in it.");
    if (S_ISREG(status.st_mode)) return std::make_unique<FileStream>(name, std::move(opened));
    // The shell's <(command) and /dev/stdin lead to a pipe that is in no folder.
    std::error_code unnamed;
    const bool named = S_ISFIFO(status.st_mode) && !std::filesystem::canonical(name, unnamed).empty();
    return std::make_unique<PipeStream>(name, std::move(opened), named);
}

}  // namespace hd::stream
