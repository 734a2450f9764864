#include "pipeline/input/streams/byte_stream.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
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

/// The end of the bytes is `transfer_ended`, and a failure is `ended`, with errno set.
ByteStream::Result read_ready(int descriptor, std::span<char> out) {
    pollfd wanted{.fd = descriptor, .events = POLLIN, .revents = 0};
    if (::poll(&wanted, 1, longest_wait.count()) <= 0) return {Outcome::silence};
    const ssize_t got = ::read(descriptor, out.data(), out.size());
    if (got > 0) return {Outcome::bytes, static_cast<std::size_t>(got)};
    if (got == 0) return {Outcome::transfer_ended};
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
        ::fcntl(pipe_.get(), F_SETPIPE_SZ, 1 << 20);  // fewer calls, where the system allows it
    }

    Result read(std::span<char> out) override {
        const Result result = read_ready(pipe_.get(), out);
        if (result.outcome == Outcome::ended) input::refuse(name_, "cannot read it: {}.", last_error());
        if (result.outcome != Outcome::transfer_ended) return result;
        if (!named_) return {Outcome::ended};
        pipe_ = open_path(name_);  // before the old one closes, or the next writer could find no reader
        return result;
    }

private:
    std::string name_;
    Descriptor pipe_;
    bool named_;
};

/// Whether two files have the same first and last few of `bytes` bytes.
bool begin_alike(const Descriptor& one, const Descriptor& other, off_t bytes) {
    const off_t compared = std::min<off_t>(bytes, 64 << 10);
    const auto piece = [&](const Descriptor& file, off_t at) {
        std::string text(compared, '\0');
        text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), at), 0));
        return text;
    };
    return std::ranges::all_of(std::array{off_t{0}, bytes - compared}, [&](off_t at) {
        const std::string text = piece(one, at);
        return std::ssize(text) == compared && text == piece(other, at);
    });
}

/// A file is followed until another takes its name, or it is cut short. A later copy of it, as rsync leaves, is the
/// same transfer.
class FileStream final : public ByteStream {
public:
    FileStream(std::string name, Descriptor file) : name_(std::move(name)), file_(std::move(file)) {}

    Result read(std::span<char> out) override {
        const bool last = replaced();  // asked first, so that its final bytes are still read
        const ssize_t got = ::pread(file_.get(), out.data(), out.size(), position_);
        if (got < 0 && errno != EINTR) input::refuse(name_, "cannot read at byte {}: {}.", position_, last_error());
        if (got > 0) {
            position_ += got;
            return {Outcome::bytes, static_cast<std::size_t>(got)};
        }
        if (got == 0 && last) {
            const Descriptor earlier = std::exchange(file_, open_path(name_));
            if (begin_alike(earlier, file_, position_)) return {Outcome::silence};
            position_ = 0;
            return {Outcome::transfer_ended};
        }
        if (!std::exchange(told_, true)) spdlog::info("{}: waiting for it to grow.", name_);
        std::this_thread::sleep_for(longest_wait / 5);
        return {Outcome::silence};
    }

private:
    [[nodiscard]] bool replaced() const {
        struct stat own = {};
        struct stat named = {};
        if (::fstat(file_.get(), &own) != 0 || ::stat(name_.c_str(), &named) != 0) return false;
        return own.st_ino != named.st_ino || own.st_dev != named.st_dev || own.st_size < position_;
    }

    std::string name_;
    Descriptor file_;
    off_t position_ = 0;
    bool told_ = false;
};

class TcpStream final : public ByteStream {
public:
    explicit TcpStream(std::string name) : name_(std::move(name)), address_(tcp_address(name_)) {}

    Result read(std::span<char> out) override {
        if (!socket_ && !connect()) return {failing_ ? Outcome::absent : Outcome::silence};
        const Result result = read_ready(socket_.get(), out);
        if (result.outcome == Outcome::bytes || result.outcome == Outcome::silence) return result;
        if (result.outcome == Outcome::ended) spdlog::warn("{}: the connection broke: {}.", name_, last_error());
        socket_ = {};
        return {Outcome::transfer_ended};
    }

private:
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
