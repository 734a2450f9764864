#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "hd/input.hpp"
#include "hd/settings.hpp"

namespace hd {

/// Waits for the next observation from "dada:KEY", "tcp://HOST:PORT", "-", a pipe or a growing file, and presents it
/// as an `endless` source for a Searcher with the settings that `settings_for` gives, by which its buffer is sized.
/// The spectra end with the observation, or when `stop` is asked.
/// Null if none came before that, or before the source ended. Throws ConfigError and InputError.
std::unique_ptr<Source> open_stream(const std::string& name, const InputOptions& options,
                                    const std::function<Settings(const Header&)>& settings_for,
                                    const std::stop_token& stop);

}  // namespace hd
