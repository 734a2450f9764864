#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hd {

/// Everything that a user can set for a search.
struct Settings {
    double dm_min = 0;
    double dm_max = 3000;
    double width_max = 0.25;
    double threshold = 7;
    std::int64_t bands = 8;
    std::string group = "snr";
    double group_time = 1.5;
    double group_dm = 4;
    double group_width = 2.1;
    std::string device = "auto";
    std::int64_t threads = 0;
    std::int64_t block_samples = 0;
    double gpu_memory = 0;
    double start = 0;
    double duration = 0;
    bool clean = true;
    std::vector<std::string> zap;
    std::vector<std::string> mask;
};

}  // namespace hd
