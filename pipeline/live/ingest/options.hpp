#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hd/settings.hpp"
#include "pipeline/base/sockets/address.hpp"
#include "pipeline/live/triggers/dispatcher.hpp"

namespace hd::ingest {

/// What `hodr ingest` is asked to do. docs/observatory.md says more of each.
struct Options {
    std::vector<std::string> sources;
    std::filesystem::path folder;
    Settings settings;
    TriggerOptions triggers;
    std::optional<Address> metrics;
    std::optional<int> first_beam;  ///< numbers the sources' beams, in place of their headers
    double rotate_s = 3600;
    bool report = true;
    double buffer_s = 8;
    bool drop = false;
    double cut_space_gibibytes = 10;
    double min_free_gibibytes = 1;    ///< of the disk; with less, it is unhealthy and makes no cuts
    double cut_memory_gibibytes = 8;  ///< for all the beams, to serve late triggers
    std::int64_t observations = 0;    ///< from each source; 0 is no limit
    double idle_s = 0;                ///< of silence that ends a source; 0 is no limit
    double stall_s = 10;              ///< of silence within an observation that is unhealthy
};

}  // namespace hd::ingest
