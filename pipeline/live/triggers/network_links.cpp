#include <arpa/inet.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <optional>
#include <pugixml.hpp>
#include <thread>
#include <vector>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using asio::ip::udp;
using boost::system::error_code;

constexpr std::uint32_t max_reply_bytes = 1 << 16;

void check(const error_code& error) {
    if (error) throw OutputError(error == asio::error::eof ? "The receiver closed the connection" : error.message());
}

/// What the other end has said about earlier writes, such as that nobody listens.
error_code pending_error(int socket) {
    int error = 0;
    socklen_t size = sizeof error;
    if (::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
    return {error, boost::system::system_category()};
}

/// IPv4 first: most receivers at "localhost" listen only there.
template <class Protocol>
std::vector<typename Protocol::endpoint> look_up(asio::io_context& io, const Address& address) {
    error_code error;
    const auto found = typename Protocol::resolver(io).resolve(address.host, std::to_string(address.port),
                                                               Protocol::resolver::numeric_service, error);
    check(error);
    std::vector<typename Protocol::endpoint> endpoints(found.begin(), found.end());
    std::ranges::stable_partition(endpoints, [](const auto& endpoint) { return endpoint.address().is_v4(); });
    return endpoints;
}

class UdpLink final : public Link {
public:
    explicit UdpLink(Address address) : address_(std::move(address)) {}

    void deliver(std::string_view body, Deadline /*deadline*/) override {
        error_code error;
        if (!socket_.is_open()) std::ignore = socket_.connect(look_up<udp>(io_, address_).front(), error);
        if (!error) socket_.send(asio::buffer(body), 0, error);
        if (!error) error = pending_error(socket_.native_handle());
        if (error) socket_ = udp::socket(io_);
        check(error);
    }

private:
    Address address_;
    asio::io_context io_;
    udp::socket socket_{io_};
};

class TcpLink final : public Link {
public:
    TcpLink(Address address, TcpStyle style) : address_(std::move(address)), style_(style) {}

    [[nodiscard]] bool joins() const override { return style_ == TcpStyle::stream; }

    void deliver(std::string_view body, Deadline deadline) override {
        deadline_ = deadline;
        try {
            if (!socket_.is_open() || has_hung_up()) connect();
            if (style_ == TcpStyle::voevent) {
                submit(body);
            } else {
                write(body);
                await_receipt();
            }
        } catch (const OutputError&) {
            // A reset discards what is unsent, which would otherwise arrive after it was given up.
            error_code ignored;
            std::ignore = socket_.set_option(tcp::socket::linger(true, 0), ignored);
            close();
            throw;
        }
        if (style_ != TcpStyle::stream) close();
    }

private:
    void close() { socket_ = tcp::socket(io_); }

    /// Runs the operation that `start` begins, until it ends or the deadline passes.
    template <class Start>
    void complete(const Start& start) {
        std::optional<error_code> result;
        start([&result](const error_code& error, const auto& /*value*/) { result = error; });
        io_.restart();
        io_.run_until(deadline_);
        if (result) return check(*result);
        error_code ignored;
        std::ignore = socket_.set_option(tcp::socket::linger(true, 0), ignored);
        std::ignore = socket_.close(ignored);
        io_.restart();
        io_.run();
        check(asio::error::timed_out);
    }

    void connect() {
        close();
        const auto endpoints = look_up<tcp>(io_, address_);
        complete([&](auto done) { asio::async_connect(socket_, endpoints, done); });
        error_code error;
        std::ignore = socket_.set_option(tcp::no_delay(true), error);
        // A port of this machine on which nobody listens can be connected to itself.
        if (socket_.local_endpoint(error) == socket_.remote_endpoint(error)) error = asio::error::connection_refused;
        check(error);
    }

    /// Also discards what the receiver has sent.
    bool has_hung_up() {
        std::array<char, 4096> unwanted{};
        const ssize_t count = ::recv(socket_.native_handle(), unwanted.data(), unwanted.size(), MSG_DONTWAIT);
        return count == 0 || (count < 0 && errno != EAGAIN);
    }

    void write(std::string_view bytes) {
        complete([&](auto done) { asio::async_write(socket_, asio::buffer(bytes), done); });
    }

    void read(asio::mutable_buffer bytes) {
        complete([&](auto done) { asio::async_read(socket_, bytes, done); });
    }

    /// A write only hands bytes to our own system. This waits until the receiver's has acknowledged them.
    void await_receipt() {
        for (auto pause = std::chrono::microseconds(100);; pause = std::min(2 * pause, decltype(pause)(20'000))) {
            int unacknowledged = 0;
            if (::ioctl(socket_.native_handle(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0) return;
            check(pending_error(socket_.native_handle()));
            if (Deadline::clock::now() > deadline_) check(asio::error::timed_out);
            std::this_thread::sleep_for(pause);
        }
    }

    void submit(std::string_view event) {
        std::uint32_t length = htonl(static_cast<std::uint32_t>(event.size()));
        write(std::string(reinterpret_cast<const char*>(&length), sizeof length).append(event));
        read(asio::buffer(&length, sizeof length));
        if (ntohl(length) > max_reply_bytes) throw OutputError("The reply is too long for a VOEvent broker's");
        std::string reply(ntohl(length), '\0');
        read(asio::buffer(reply));
        check_acknowledgement(reply);
    }

    Address address_;
    TcpStyle style_;
    Deadline deadline_;
    asio::io_context io_;
    tcp::socket socket_{io_};
};

}  // namespace

void check_acknowledgement(std::string_view reply) {
    pugi::xml_document document;
    const bool parsed = document.load_buffer(reply.data(), reply.size());
    const pugi::xml_node transport = document.document_element();
    const std::string_view role = parsed ? transport.attribute("role").value() : "";
    if (role == "ack") return;
    if (role != "nak") throw OutputError("The reply is not a VOEvent broker's");
    throw Refusal("The broker refused it: " + input::printable(transport.child("Meta").child_value("Result")));
}

std::unique_ptr<Link> udp_link(Address address) { return std::make_unique<UdpLink>(std::move(address)); }

std::unique_ptr<Link> tcp_link(Address address, TcpStyle style) {
    return std::make_unique<TcpLink>(std::move(address), style);
}

}  // namespace hd
