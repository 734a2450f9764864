#include "pipeline/results/export/selection.hpp"

#include <oneapi/tbb/parallel_for_each.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "hd/replay.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Leaves room in a file's name for what follows the stem.
constexpr std::size_t max_stem = 200;

void load(Selected& observation, const ExportSelection& selection, const std::set<std::int64_t>& ids) {
    const Store store(observation.store);
    if (!store.complete()) {
        spdlog::warn("{}: the search has not finished. Exporting what it has found so far.",
                     observation.store.string());
    }
    observation.origin = store.origin();
    observation.seconds_read = store.summary().seconds_read;
    if (selection.instead) {
        const Header& header = observation.origin.header;
        if (header.channels() > 0 && selection.instead->time_s > header.seconds()) {
            throw InputError(fmt::format("{}: an event at {} s lies after the end, at {:.6g} s. Give an earlier time.",
                                         header.file, selection.instead->time_s, header.seconds()));
        }
        observation.candidates = {*selection.instead};
        return;
    }
    const std::vector<Identity> identities = selection.hide_known ? store.identities() : std::vector<Identity>();
    for (Candidate& c : store.candidates()) {
        const bool hidden =
            !identity_of(identities, c.id).known.empty() || (!selection.label.empty() && c.label != selection.label);
        if (hidden && ids.empty()) continue;
        const bool wanted = ids.empty() ? selection.rejected || c.reason.empty() : ids.contains(c.id);
        if (wanted) observation.candidates.push_back(std::move(c));
    }
}

/// The observation that a user's name stands for: by its folder, or else by its data file.
const Selected& find_observation(const std::string& name, const std::vector<Selected>& observations) {
    std::vector<const Selected*> found;
    for (const Selected& observation : observations) {
        if (stem_of_store(observation.store) == name) found.push_back(&observation);
    }
    const bool by_folder = !found.empty();
    for (const Selected& observation : observations) {
        const fs::path file = observation.origin.header.file;
        std::error_code unknown;
        if (!by_folder && (file.lexically_normal() == fs::path(name).lexically_normal() || file.filename() == name ||
                           file.stem() == name || fs::equivalent(observation.store.parent_path(), name, unknown))) {
            found.push_back(&observation);
        }
    }
    if (found.size() == 1) return *found.front();
    if (found.empty()) {
        throw ConfigError(
            fmt::format("No observation is named '{}'. Take its folder or file from candidates.csv.", name));
    }
    throw ConfigError(fmt::format("'{}' may be {} or {}. Give the path of its folder of results.", name,
                                  found[0]->store.parent_path().string(), found[1]->store.parent_path().string()));
}

/// Keeps the candidates that the selection names, and refuses an id that names none.
void keep_named(const ExportSelection& selection, std::vector<Selected>& observations) {
    using Key = std::pair<const Selected*, std::int64_t>;  // with no observation for an id in any
    std::set<Key> wanted;
    for (const std::int64_t id : selection.ids) wanted.emplace(nullptr, id);
    for (const auto& [name, id] : selection.named_ids) wanted.emplace(&find_observation(name, observations), id);
    if (wanted.empty()) return;
    std::set<Key> missing = wanted;
    for (Selected& observation : observations) {
        std::erase_if(observation.candidates, [&](const Candidate& c) {
            missing.erase({nullptr, c.id});
            missing.erase({&observation, c.id});
            return !wanted.contains({nullptr, c.id}) && !wanted.contains({&observation, c.id});
        });
    }
    if (missing.empty()) return;
    const auto [observation, id] = *missing.begin();
    throw ConfigError(fmt::format("No candidate {}has the id {}. Take ids from candidates.csv or rejected.csv.",
                                  observation != nullptr ? "of " + observation->origin.header.file + " " : "", id));
}

/// Of equal candidates, the earlier stay.
void keep_best(std::vector<Selected>& observations, std::size_t count, Ranking ranking) {
    std::vector<Candidate> all;
    for (const Selected& observation : observations) std::ranges::copy(observation.candidates, std::back_inserter(all));
    if (all.size() <= count) return;
    const auto before = [&](const Candidate& a, const Candidate& b) { return ranks_before(a, b, ranking); };
    std::ranges::sort(all, before);
    const Candidate& bar = all[count];
    auto ties = std::ranges::count_if(std::span(all).first(count), [&](const Candidate& c) { return !before(c, bar); });
    for (Selected& observation : observations) {
        std::erase_if(observation.candidates,
                      [&](const Candidate& c) { return before(bar, c) || (!before(c, bar) && ties-- <= 0); });
    }
}

void name_stems(std::vector<Selected>& observations) {
    std::set<std::string> taken;
    std::map<std::string, int> uses;
    for (Selected& observation : observations) {
        const Origin& origin = observation.origin;
        std::string stem =
            origin.files.empty() ? stem_of_store(observation.store) : origin.files.front().path.stem().string();
        stem = one_line(stem.substr(0, max_stem));
        // Such names would be hidden, or be taken for an option or a formula.
        if (stem.empty() || stem.find_first_of(".=+-@ ") == 0) stem.insert(0, "_");
        observation.stem = stem;
        int& use = uses.try_emplace(stem, 1).first->second;
        while (!taken.insert(input::lower_case(observation.stem)).second) {
            observation.stem = fmt::format("{}-{}", stem, ++use);
        }
    }
}

}  // namespace

std::vector<Selected> select_candidates(std::span<const fs::path> runs, const ExportSelection& selection) {
    std::vector<Selected> observations;
    for (const fs::path& run : runs) {
        for (fs::path& store : find_stores(run)) observations.emplace_back().store = std::move(store);
    }
    std::set ids(selection.ids.begin(), selection.ids.end());
    for (const auto& [name, id] : selection.named_ids) ids.insert(id);
    tbb::parallel_for_each(observations, [&](Selected& observation) { load(observation, selection, ids); });
    keep_named(selection, observations);
    for (Selected& observation : observations) {
        std::erase_if(observation.candidates, [&](const Candidate& c) {
            return c.snr < static_cast<float>(selection.min_snr) || c.dm < selection.min_dm || c.dm > selection.max_dm;
        });
    }
    keep_best(observations, selection.top, selection.ranking);
    name_stems(observations);
    return observations;
}

bool is_data_file(const fs::path& path) {
    std::error_code unknown;
    return fs::is_regular_file(input::whole_file(path), unknown) && !Store::recognises(path);
}

std::vector<Selected> select_data(std::span<const fs::path> inputs, const InputOptions& options) {
    std::vector<Selected> observations;
    std::vector<fs::path> files;
    for (const fs::path& input : inputs) {
        if (is_data_file(input)) {
            files.push_back(input);
            continue;
        }
        for (const fs::path& store : find_stores(input)) {
            Selected& observation = observations.emplace_back();
            observation.store = store;
            observation.origin = Store(store).origin();
        }
    }
    for (const std::vector<fs::path>& group : group_observations(files, options)) {
        Selected& observation = observations.emplace_back();
        for (const fs::path& file : group) observation.origin.files.push_back(DataFile::at(file));
    }
    name_stems(observations);
    return observations;
}

std::string one_line(std::string text) {
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '_');
    return text;
}

}  // namespace hd
