#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace hd {

/// The bytes of main memory that this process may count on: all the machine's, or what is left under the limit of any
/// control group that it is in, as under Slurm or in a container. `root` is where /proc and /sys are.
inline std::int64_t host_memory_bytes(const std::filesystem::path& root = "/") {
    std::int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
    std::ifstream groups(root / "proc/self/cgroup");
    for (std::string number, controllers, path;
         std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
        const bool unified = controllers.empty();  // version 2
        if (!unified && controllers != "memory") continue;
        for (std::filesystem::path group = path;; group = group.parent_path()) {
            const std::filesystem::path folder = root / "sys/fs/cgroup" / controllers / group.relative_path();
            std::ifstream limits(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
            if (std::int64_t limit = 0; limits >> limit) {
                // Cached files count towards the limit too, but they give way.
                std::ifstream uses(folder / "memory.stat");
                std::string name;
                for (std::int64_t used = 0; uses >> name >> used;)
                    limit -= name == (unified ? "anon" : "total_rss") ? used : 0;
                bytes = std::min(bytes, std::max<std::int64_t>(limit, 0));
            }
            if (!group.has_relative_path()) break;
        }
    }
    return bytes;
}

}  // namespace hd
