#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

#include "pipeline/live/ingest/options.hpp"

namespace hd::ingest {

/// Searches every source at once, until all have ended or `stop` is asked, and then searches what has been received
/// and completes the results. Calls `ready` once the folder is its own.
///
/// Returns the number of observations that were refused or failed. Throws ConfigError for a bad option; a failure to
/// write, or of the device, ends every search and is thrown.
std::int64_t run(const Options& options, const std::stop_token& stop, const std::function<void()>& ready);

}  // namespace hd::ingest
