#pragma once

#include <functional>
#include <vector>

#include "hd/run.hpp"
#include "tools/command.hpp"

namespace hd::cli {

/// --output and --overwrite.
std::vector<Option> destination_options();
Destination destination_of(const Arguments& arguments);

/// Those, and --list.
std::vector<Option> search_options();
/// The operands, followed by what the lists name. There must be at least one.
std::vector<std::filesystem::path> files_of(const Arguments& arguments);

/// Calls `run` with a watcher that shows its progress and heeds Ctrl-C. Then prints the best candidates, and ends the
/// process as leave_quickly() does.
int show_run(const Destination& destination, const std::function<std::vector<Outcome>(Watcher&)>& run,
             bool hide_known = false);

}  // namespace hd::cli
