#pragma once

#include <spdlog/fmt/fmt.h>

#include <string>
#include <string_view>

#include "hd/error.hpp"

namespace hd::input {

/// Throws InputError with "name: message".
template <typename... Args>
[[noreturn]] void refuse(std::string_view name, fmt::format_string<Args...> message, Args&&... args) {
    throw InputError(std::string(name) + ": " + fmt::format(message, std::forward<Args>(args)...));
}

/// Text from a file, cut short and with '?' for all but printable ASCII, fit for a message or a label.
std::string printable(std::string_view text);

}  // namespace hd::input
