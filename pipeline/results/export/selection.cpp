#include "pipeline/results/export/selection.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "hd/replay.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/tables/chosen_ids.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Leaves room in a file's name for what follows the stem.
constexpr std::size_t max_stem = 200;

void load(Selected& observation, const ExportSelection& selection, const ChosenIds& ids, std::size_t index) {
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
        const bool wanted = ids.empty() ? selection.rejected || c.reason.empty() : ids.holds(index, c.id);
        if (wanted) observation.candidates.push_back(std::move(c));
    }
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
    std::vector<fs::path> stores;
    for (const fs::path& run : runs) std::ranges::move(find_stores(run), std::back_inserter(stores));
    ChosenIds ids(selection.ids, selection.named_ids, stores);
    std::vector<Selected> observations(stores.size());
    tbb::parallel_for(std::size_t{0}, stores.size(), [&](std::size_t i) {
        observations[i].store = stores[i];
        load(observations[i], selection, ids, i);
    });
    for (std::size_t i = 0; i < stores.size(); ++i) {
        for (const Candidate& c : observations[i].candidates) ids.take(i, c.id);
    }
    ids.check_taken();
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
