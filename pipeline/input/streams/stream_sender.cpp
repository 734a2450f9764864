#include "pipeline/input/streams/stream_sender.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/sockets/network.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/sigproc.hpp"

namespace hd::stream {
namespace {

constexpr double real_time_piece_s = 0.01;
constexpr std::int64_t piece_bytes = 256 << 10;

bool is_address(const std::string& name) { return name.find("://") != std::string::npos; }

}  // namespace

bool StreamSender::takes(const std::string& name) {
    std::error_code unknown;
    return name == "-" || is_address(name) || std::filesystem::is_fifo(name, unknown);
}

StreamSender::StreamSender(std::string name) : name_(std::move(name)) {
    if (name_ == "-" && ::isatty(STDOUT_FILENO) != 0) {
        throw ConfigError("Standard output is a terminal. Send the spectra to a pipe, as in | hodr ingest -.");
    }
    if (!is_address(name_)) return;
    Address address = tcp_address(name_);
    listener_ = listen_on(address);
    spdlog::info("Serving {}.", name_);
}

void StreamSender::open() {
    if (listener_) {
        reader_ = Descriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    } else {
        reader_ = Descriptor(name_ == "-" ? ::dup(STDOUT_FILENO) : ::open(name_.c_str(), O_WRONLY | O_CLOEXEC));
    }
    if (!reader_) cannot_write(name_);
    constexpr int on = 1;
    if (listener_) ::setsockopt(reader_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

bool StreamSender::write(std::string_view bytes) const {
    while (!bytes.empty()) {
        const ssize_t count = ::write(reader_.get(), bytes.data(), bytes.size());
        if (count < 0 && (errno == EPIPE || errno == ECONNRESET)) return false;
        if (count < 0 && errno != EINTR) cannot_write(name_);
        bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return true;
}

bool StreamSender::send(const Source& source, bool real_time) {
    const Header& header = source.header();
    const Packing& packing = source.packing();
    std::int64_t octets = piece_bytes / packing.bytes(8, header.channels());
    if (real_time) octets = std::min(octets, static_cast<std::int64_t>(real_time_piece_s / header.tsamp / 8));
    const std::int64_t piece = 8 * std::max<std::int64_t>(octets, 1);
    std::string bytes = input::format_sigproc(header, packing);
    bool heard = write(bytes);
    for (std::int64_t first = 0; heard && first < header.samples; first += piece) {
        const std::int64_t count = std::min(piece, header.samples - first);
        bytes.resize(packing.bytes(count, header.channels()));
        source.read(first, count, reinterpret_cast<std::byte*>(bytes.data()));
        const double end_s = static_cast<double>(first + count) * header.tsamp;
        if (real_time) std::this_thread::sleep_until(instant_of(header.start, end_s));
        heard = write(bytes);
    }
    reader_ = {};
    return heard;
}

}  // namespace hd::stream
