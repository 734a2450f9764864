#include "pipeline/base/sockets/address.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {
namespace {

Address parse(std::string_view name, std::string_view text, std::string_view usual_host, int lowest_port) {
    const std::size_t colon = text.rfind(':');
    std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
    const std::string_view digits = text.substr(colon + 1);
    if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (host.empty()) host = usual_host;
    const double port = std::ranges::all_of(digits, input::is_digit) ? input::to_number(digits).value_or(-1) : -1;
    if (host.empty() || host.find_first_of("/ []") != std::string_view::npos || port < lowest_port || port > 65535) {
        throw ConfigError(fmt::format("{}: '{}' is not an address. Give HOST:PORT, with a port from {} to 65535.", name,
                                      text, lowest_port));
    }
    return {std::string(host), static_cast<std::uint16_t>(port)};
}

}  // namespace

Address parse_address(std::string_view name, std::string_view text) { return parse(name, text, "", 1); }

Address parse_listening_address(std::string_view name, std::string_view text) {
    return parse(name, text, "127.0.0.1", 0);
}

}  // namespace hd
