#pragma once

#include <spdlog/spdlog.h>

#include <utility>

#include "hd/error.hpp"
#include "hd/run.hpp"
#include "tools/command.hpp"

namespace hd::cli {

/// Calls `print` with the Source of each observation that was named, with a blank line between them. One that cannot
/// be read is reported and the rest go on. Returns the exit status.
template <class Print>
int for_each_observation(const Arguments& arguments, const Settings& settings, const Print& print) {
    int status = status_done;
    bool first = true;
    for (const auto& files : group_observations(arguments.files(), input_options(settings))) {
        try {
            const auto source = open_observation(files, input_options(settings));
            if (!std::exchange(first, false)) fmt::print("\n");
            print(*source);
        } catch (const InputError& error) {
            spdlog::error("hodr: {}", error.what());
            status = status_failed;
        }
    }
    return status;
}

}  // namespace hd::cli
