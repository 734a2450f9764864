#include "pipeline/live/coincide/listener.hpp"

#include <unistd.h>

#include <spdlog/fmt/fmt.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/udp.hpp>
#include <list>

#include "hd/error.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd::beams {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using asio::ip::udp;
using boost::system::error_code;

/// Every beam may see the same interference at once.
constexpr int datagram_room = 8 << 20;
constexpr double most_drain_s = 1;
constexpr int port_tries = 16;
/// For all connections, with their unfinished messages.
constexpr std::size_t most_held_bytes = 256 << 20;

template <class Endpoint>
std::string name_of(const Endpoint& endpoint) {
    const std::string host = endpoint.address().to_string();
    return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host, endpoint.port());
}

struct Connection {
    tcp::socket socket;
    Decoder decoder;
    std::array<char, 8192> bytes{};
    std::size_t held_bytes = 0;
};

}  // namespace

struct Listener::State {
    explicit State(const Recipient& to) : recipient(to) {}

    const Recipient& recipient;
    asio::io_context io;
    tcp::acceptor acceptor{io};
    udp::socket datagrams{io};
    tcp::endpoint caller;
    udp::endpoint sender;
    std::array<char, 1 << 16> datagram{};
    std::list<Connection> connections;  ///< the longest silent is the last
    std::list<Connection> closed;       ///< until their reads return
    std::size_t held_bytes = 0;
    /// The other descriptors are for the results and the receivers.
    std::size_t most_connections = static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)) / 2;
    bool accepting = false;

    void bind(const Address& address) {
        const auto found = tcp::resolver(io).resolve(address.host, std::to_string(address.port));
        const auto v4 =
            std::ranges::find_if(found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
        const tcp::endpoint wanted = (v4 != found.end() ? v4 : found.begin())->endpoint();
        error_code error;
        // A port that is free for TCP may not be for UDP.
        for (int tries = address.port == 0 ? port_tries : 1; tries > 0; --tries) {
            acceptor = tcp::acceptor(io, wanted);
            const udp::endpoint same(wanted.address(), acceptor.local_endpoint().port());
            datagrams = udp::socket(io, same.protocol());
            if (!datagrams.bind(same, error))
                return datagrams.set_option(udp::socket::receive_buffer_size(datagram_room));
        }
        throw boost::system::system_error(error);
    }

    void accept() {
        accepting = true;
        acceptor.async_accept(caller, [this](error_code error, tcp::socket socket) {
            accepting = false;
            if (error) return recipient.complaint("Cannot take a connection: " + error.message() + ".");
            std::ignore = socket.set_option(tcp::socket::keep_alive(true), error);
            connections.push_front({std::move(socket), Decoder(name_of(caller), recipient)});
            read(connections.begin());
            accept();
        });
    }

    void read(std::list<Connection>::iterator from) {
        connections.splice(connections.begin(), connections, from);
        weigh(*from, sizeof(Connection) + from->decoder.held_bytes());
        from->socket.async_read_some(asio::buffer(from->bytes), [this, from](error_code error, std::size_t size) {
            const bool goes_on = !error && from->decoder.feed({from->bytes.data(), size});
            if (goes_on && from->socket.is_open()) return read(from);
            from->decoder.end();
            weigh(*from, 0);
            (from->socket.is_open() ? connections : closed).erase(from);
        });
        while (held_bytes > most_held_bytes || connections.size() > most_connections) close_longest_silent();
    }

    void weigh(Connection& connection, std::size_t bytes) {
        held_bytes = held_bytes + bytes - std::exchange(connection.held_bytes, bytes);
    }

    void close_longest_silent() {
        closed.splice(closed.begin(), connections, std::prev(connections.end()));
        weigh(closed.front(), 0);
        error_code ignored;
        std::ignore = closed.front().socket.close(ignored);
        recipient.complaint("There is no room for all the connections. Closing the one that has been silent longest.");
    }

    void receive() {
        datagrams.async_receive_from(asio::buffer(datagram), sender, [this](error_code error, std::size_t size) {
            Decoder decoder(name_of(sender), recipient);
            if (!error) decoder.feed({datagram.data(), size});
            decoder.end();
            receive();
        });
    }
};

Listener::Listener(const Address& address, const Recipient& recipient) : state_(std::make_unique<State>(recipient)) {
    try {
        state_->bind(address);
    } catch (const boost::system::system_error& error) {
        throw InputError(fmt::format("Cannot listen on {}:{}: {}. Choose another address or port.", address.host,
                                     address.port, error.code().message()));
    }
    state_->receive();
}

Listener::~Listener() = default;

std::string Listener::address() const { return name_of(state_->acceptor.local_endpoint()); }

void Listener::serve(double seconds) {
    // After a failure, such as too many open files, it has had a pause.
    if (!state_->accepting) state_->accept();
    state_->io.run_until(after(seconds));
}

void Listener::end() {
    if (!state_->accepting) state_->accept();
    for (const Deadline limit = after(most_drain_s); Deadline::clock::now() < limit;) {
        if (state_->io.poll_one() == 0) break;
    }
    for (Connection& connection : state_->connections) connection.decoder.end();
}

}  // namespace hd::beams
