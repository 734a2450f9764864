#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "hd/error.hpp"
#include "pipeline/results/tables/runs.hpp"
#include "tools/command.hpp"

namespace hd::cli {

/// The stores of all the runs that the operands name, each once.
inline std::vector<std::filesystem::path> stores_of(const Arguments& arguments) {
    if (arguments.operands.empty()) throw ConfigError("Name a folder of hodr's results. See --help.");
    return distinct_stores(arguments.operands);
}

/// --output, or else `name` in the folder of the only run that the operands name.
inline std::filesystem::path output_of(const Arguments& arguments, std::string_view name) {
    if (arguments.has("output")) {
        if (arguments.text("output").empty()) throw ConfigError("--output is empty. Give it a name.");
        return arguments.text("output");
    }
    if (arguments.operands.size() != 1) throw ConfigError("Several runs have no folder of their own. Give --output.");
    const std::filesystem::path& run = arguments.operands.front();
    return (std::filesystem::is_directory(run) ? run : run.parent_path()) / name;
}

}  // namespace hd::cli
