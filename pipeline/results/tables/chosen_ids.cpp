#include "pipeline/results/tables/chosen_ids.hpp"

#include <spdlog/fmt/fmt.h>

#include <map>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// The observation that a user's name stands for: by its folder, or else by its data file.
std::size_t find_observation(const std::string& name, std::span<const fs::path> stores,
                             std::span<const fs::path> files) {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < stores.size(); ++i) {
        if (stem_of_store(stores[i]) == name) found.push_back(i);
    }
    const bool by_folder = !found.empty();
    for (std::size_t i = 0; i < stores.size() && !by_folder; ++i) {
        std::error_code unknown;
        if (files[i].lexically_normal() == fs::path(name).lexically_normal() || files[i].filename() == name ||
            files[i].stem() == name || fs::equivalent(stores[i].parent_path(), name, unknown)) {
            found.push_back(i);
        }
    }
    if (found.size() == 1) return found.front();
    if (found.empty()) {
        throw ConfigError(
            fmt::format("No observation is named '{}'. Take its folder or file from candidates.csv.", name));
    }
    throw ConfigError(fmt::format("'{}' may be {} or {}. Give the path of its folder of results.", name,
                                  stores[found[0]].parent_path().string(), stores[found[1]].parent_path().string()));
}

}  // namespace

void parse_ids(std::span<const std::string> lists, std::vector<std::int64_t>& ids, NamedIds& named) {
    for (const std::string& list : lists) {
        const std::size_t before = ids.size() + named.size();
        std::string name;
        for (std::string_view item : input::words(list, ",;\r\n")) {
            if (const std::size_t colon = item.rfind(':'); colon != std::string_view::npos) {
                name = input::trim(item.substr(0, colon));
                item.remove_prefix(colon + 1);
            }
            for (const std::string_view word : input::words(item)) {
                const double id = input::to_number(word).value_or(0);
                if (id < 1 || !input::is_whole(id))
                    throw ConfigError(
                        fmt::format("--id: '{}' is not an id. Give them as in 3,7,12 or beam02:3.", word));
                if (name.empty()) ids.push_back(static_cast<std::int64_t>(id));
                if (!name.empty()) named.emplace_back(name, static_cast<std::int64_t>(id));
            }
        }
        if (ids.size() + named.size() == before)
            throw ConfigError("--id names no candidate. Give ids as in 3,7,12 or beam02:3.");
    }
}

Ranking parse_ranking(std::string_view text) {
    const std::string word = input::lower_case(text);
    if (word != "snr" && word != "score") throw ConfigError("--by = '" + word + "' is not a choice. Use snr or score.");
    return word == "snr" ? Ranking::snr : Ranking::score;
}

std::string parse_label(std::string_view text) {
    std::string word = input::lower_case(text);
    if (word != "real" && word != "interference")
        throw ConfigError("--label = '" + word + "' is no label. Choose real or interference.");
    return word;
}

ChosenIds::ChosenIds(std::span<const std::int64_t> ids, const NamedIds& named, std::span<const fs::path> stores)
    : stores_(stores) {
    for (const std::int64_t id : ids) wanted_.emplace(any, id);
    std::vector<fs::path> files;
    for (std::size_t i = 0; i < stores.size() && !named.empty(); ++i)
        files.emplace_back(Store(stores[i]).origin().header.file);
    std::map<std::string, std::size_t> places;
    for (const auto& [name, id] : named) {
        if (!places.contains(name)) places[name] = find_observation(name, stores, files);
        wanted_.emplace(places[name], id);
    }
    missing_ = wanted_;
}

bool ChosenIds::holds(std::size_t observation, std::int64_t id) const {
    return wanted_.contains({any, id}) || wanted_.contains({observation, id});
}

bool ChosenIds::take(std::size_t observation, std::int64_t id) {
    missing_.erase({any, id});
    missing_.erase({observation, id});
    return holds(observation, id);
}

void ChosenIds::check_taken() const {
    if (missing_.empty()) return;
    const auto [observation, id] = *missing_.begin();
    throw ConfigError(
        fmt::format("No candidate {}has the id {}. Take ids from candidates.csv or rejected.csv.",
                    observation == any ? "" : "of " + Store(stores_[observation]).origin().header.file + " ", id));
}

}  // namespace hd
