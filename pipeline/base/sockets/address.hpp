#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hd {

struct Address {
    std::string host;
    std::uint16_t port = 0;
};

/// Reads HOST:PORT, with an IPv6 host in brackets. Throws ConfigError, which calls it `name`.
Address parse_address(std::string_view name, std::string_view text);

/// The same for a server, where a bare PORT is on loopback and port 0 is any free one.
Address parse_listening_address(std::string_view name, std::string_view text);

}  // namespace hd
