#pragma once

#include <string>

#include "pipeline/base/io/descriptor.hpp"
#include "pipeline/base/sockets/address.hpp"

namespace hd::stream {

/// Reads tcp://HOST:PORT. Throws ConfigError.
Address tcp_address(const std::string& name);

/// Tries for a second or two. If it fails it sets `why`. A peer that vanishes breaks the connection within a minute.
Descriptor connect_to(const Address& address, std::string& why);

/// A socket that listens. Port 0 is changed to the one that was free. Throws OutputError.
Descriptor listen_on(Address& address);

}  // namespace hd::stream
