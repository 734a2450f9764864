#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/batch/survey/search_pool.hpp"
#include "pipeline/batch/survey/split.hpp"

namespace hd {

/// Which task of a job array searches what. It is all that the tasks and the merge are told.
struct Assignment {
    /// An observation, or a part of one.
    struct Item {
        std::size_t task = 0;
        std::size_t observation = 0;
        std::optional<Part> part{};
    };

    std::filesystem::path directory;  ///< from which all other paths count
    Destination destination;
    Settings settings;
    Observations observations{};
    std::vector<Item> items{};  ///< in the order of their observations and times; none for one that is finished

    [[nodiscard]] std::size_t tasks() const;
    /// Where the plan, the logs and the parts' results are kept.
    [[nodiscard]] std::filesystem::path cluster_folder() const { return destination.folder / cluster_name; }
};

/// Shares the unfinished observations among at most `tasks` tasks, or with 0 among as many as suit their size.
/// Throws as Runner::run does before it searches anything.
Assignment assign(std::span<const std::filesystem::path> files, const Destination& destination,
                  const Settings& settings, std::size_t tasks);

/// Lines of words, in which all but letters, digits and a few harmless signs are written as %XX.
std::string to_text(const Assignment& assignment);

/// Reads a file of that text. Throws InputError.
Assignment read_assignment(const std::filesystem::path& path);

}  // namespace hd
