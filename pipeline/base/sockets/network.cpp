#include "pipeline/base/sockets/network.hpp"

#include <netinet/tcp.h>

#include <spdlog/fmt/fmt.h>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::stream {

namespace asio = boost::asio;
using asio::ip::tcp;

Address tcp_address(const std::string& name) {
    constexpr std::string_view scheme = "tcp://";
    if (!input::lower_case(name).starts_with(scheme)) {
        throw ConfigError(name + ": a stream can come over TCP only. Write it as tcp://HOST:PORT.");
    }
    return parse_address(name, std::string_view(name).substr(scheme.size()));
}

// Each connection leaves Asio once it is made, since a context of its own would cost each beam three descriptors.
Descriptor connect_to(const Address& address, std::string& why) try {
    asio::io_context context;
    tcp::socket socket(context);
    boost::system::error_code outcome = asio::error::timed_out;
    asio::async_connect(socket, tcp::resolver(context).resolve(address.host, std::to_string(address.port)),
                        [&](const boost::system::error_code& error, const tcp::endpoint&) { outcome = error; });
    context.run_for(std::chrono::seconds(2));
    if (outcome) throw boost::system::system_error(outcome);
    // Trying a port of this host for long enough ends with a socket that is connected to itself.
    if (socket.local_endpoint() == socket.remote_endpoint()) {
        throw boost::system::system_error(asio::error::connection_refused);
    }
    socket.set_option(asio::socket_base::keep_alive(true));
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT}) {
        constexpr int five = 5;
        ::setsockopt(socket.native_handle(), IPPROTO_TCP, option, &five, sizeof five);
    }
    return Descriptor(socket.release());
} catch (const boost::system::system_error& error) {
    why = error.code().message();
    return {};
}

Descriptor listen_on(Address& address) try {
    asio::io_context context;
    tcp::acceptor acceptor(context,
                           *tcp::resolver(context).resolve(address.host, std::to_string(address.port)).begin());
    address.port = acceptor.local_endpoint().port();
    return Descriptor(acceptor.release());
} catch (const boost::system::system_error& error) {
    throw OutputError(
        fmt::format("Cannot listen on port {} of {}: {}. Choose another port, or an address of this host.",
                    address.port, address.host, error.code().message()));
}

}  // namespace hd::stream
