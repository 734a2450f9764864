#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <vector>

#include "hd/error.hpp"
#include "hd/replay.hpp"

namespace hd {

/// The stores of all the runs, each once.
inline std::vector<std::filesystem::path> distinct_stores(std::span<const std::filesystem::path> runs) {
    if (runs.empty()) throw ConfigError("No run is named. Name a folder of hodr's results.");
    std::vector<std::filesystem::path> stores;
    std::set<std::filesystem::path> seen;
    for (const std::filesystem::path& run : runs) {
        for (const std::filesystem::path& store : find_stores(run)) {
            if (seen.insert(std::filesystem::weakly_canonical(store)).second) stores.push_back(store);
        }
    }
    return stores;
}

}  // namespace hd
