#pragma once

#include <filesystem>
#include <vector>

#include "pipeline/live/triggers/dispatcher.hpp"
#include "tools/command.hpp"

namespace hd::cli {

/// --trigger, the options that begin with --trigger-, and --voevent.
std::vector<Option> trigger_options();

/// What those options ask for. The record of undelivered triggers goes to `folder`.
TriggerOptions triggers_of(const Arguments& arguments, const std::filesystem::path& folder);

}  // namespace hd::cli
