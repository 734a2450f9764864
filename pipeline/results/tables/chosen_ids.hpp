#pragma once

// How a user chooses among candidates: --id, --by and --label.

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "hd/run.hpp"

namespace hd {

/// Reads lists such as "3,7" and "beam02:3,7", where a name holds for the ids that follow it. Throws ConfigError.
void parse_ids(std::span<const std::string> lists, std::vector<std::int64_t>& ids, NamedIds& named);

/// These throw ConfigError for a word that is no choice.
Ranking parse_ranking(std::string_view text);
std::string parse_label(std::string_view text);

class ChosenIds {
public:
    /// `stores` must outlive it. Throws ConfigError for a name that is not that of just one of them.
    ChosenIds(std::span<const std::int64_t> ids, const NamedIds& named, std::span<const std::filesystem::path> stores);

    [[nodiscard]] bool empty() const { return wanted_.empty(); }
    [[nodiscard]] bool holds(std::size_t observation, std::int64_t id) const;
    /// The same, and notes that there is such a candidate.
    bool take(std::size_t observation, std::int64_t id);
    /// Throws ConfigError for an id that was never taken.
    void check_taken() const;

private:
    static constexpr std::size_t any = -1;

    std::span<const std::filesystem::path> stores_;
    std::set<std::pair<std::size_t, std::int64_t>> wanted_, missing_;
};

}  // namespace hd
