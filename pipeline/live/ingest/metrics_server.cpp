#include "pipeline/live/ingest/metrics_server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "pipeline/base/sockets/network.hpp"

namespace hd::ingest {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t most_request_bytes = 8192;
constexpr long most_clients = 64;
constexpr std::chrono::seconds time_allowed(5);

struct Client {
    tcp::socket socket;
    asio::steady_timer deadline;
    std::shared_ptr<int> counted;
    std::string text{};  ///< the request, and then the answer
};

std::string answer(std::string_view request, const std::function<Overview()>& overview) {
    http::request_parser<http::empty_body> parser;
    error_code malformed;
    parser.put(asio::buffer(request), malformed);
    const http::verb method = malformed ? http::verb::unknown : parser.get().method();
    const auto reply = [&](http::status status, std::string body) {
        http::response<http::string_body> response(status, 11, std::move(body));
        response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
        response.set("X-Content-Type-Options", "nosniff");
        response.keep_alive(false);
        response.prepare_payload();
        if (method == http::verb::head) response.body().clear();
        std::ostringstream text;
        text << response;
        return text.str();
    };
    if (method != http::verb::get && method != http::verb::head) return reply(http::status::bad_request, "Use GET.\n");
    const std::string_view target = parser.get().target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (path == "/metrics") return reply(http::status::ok, format_metrics(overview()));
    if (path != "/health") return reply(http::status::not_found, "There are /metrics and /health.\n");
    const std::string troubles = format_troubles(overview());
    return troubles.empty() ? reply(http::status::ok, "ok\n") : reply(http::status::service_unavailable, troubles);
}

}  // namespace

struct MetricsServer::Server {
    void accept() {
        acceptor.async_accept([this](const error_code& error, tcp::socket socket) {
            if (error) {  // such as too many open files
                pause.expires_after(stream::longest_wait);
                return pause.async_wait([this](const error_code&) { accept(); });
            }
            if (clients.use_count() <= most_clients) {
                serve(std::make_shared<Client>(
                    Client{std::move(socket), asio::steady_timer(context, time_allowed), clients}));
            }
            accept();
        });
    }

    void serve(const std::shared_ptr<Client>& client) {
        client->deadline.async_wait([weak = std::weak_ptr(client)](const error_code&) {
            if (const auto late = weak.lock()) late->socket = tcp::socket(late->socket.get_executor());
        });
        const auto on_request = [this, client](const error_code& error, std::size_t bytes) {
            if (error) return;
            client->text = answer(std::string_view(client->text).substr(0, bytes), overview);
            asio::async_write(client->socket, asio::buffer(client->text), [client](const error_code&, std::size_t) {});
        };
        asio::async_read_until(client->socket, asio::dynamic_buffer(client->text, most_request_bytes), "\r\n\r\n",
                               on_request);
    }

    std::function<Overview()> overview;
    std::shared_ptr<int> clients = std::make_shared<int>();  ///< each has a copy
    asio::io_context context;
    tcp::acceptor acceptor{context};
    asio::steady_timer pause{context};
    std::jthread thread;
};

MetricsServer::MetricsServer(Address address, std::function<Overview()> overview)
    : server_(std::make_unique<Server>()) {
    const Descriptor listener = stream::listen_on(address);
    server_->overview = std::move(overview);
    server_->acceptor.assign(tcp::v4(), ::dup(listener.get()));
    server_->accept();
    server_->thread = std::jthread([this] { server_->context.run(); });
    spdlog::info("Serving /metrics and /health on port {} of {}.", address.port, address.host);
}

MetricsServer::~MetricsServer() { server_->context.stop(); }

}  // namespace hd::ingest
