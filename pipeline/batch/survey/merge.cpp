#include "pipeline/batch/survey/merge.hpp"

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/results/tables/tables.hpp"
#include "pipeline/search/score/background.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// An observation that has accepted candidates.
struct WithCandidates {
    const Outcome* outcome;
    std::size_t number;  ///< among the linker's observations
};

/// Those that differ from the defaults and bear on the results, as name=value.
std::string changed_settings(const Settings& settings) {
    std::string text;
    for (const Setting& setting : all_settings()) {
        if (setting.scope == Setting::Scope::machine || setting.items(settings) == setting.items({})) continue;
        text.append(text.empty() ? "" : " ").append(setting.name).append("=").append(setting.text(settings));
    }
    return text.empty() ? "defaults" : text;
}

bool is_accepted(const Candidate& candidate) { return candidate.reason.empty(); }

}  // namespace

// The stores are read twice, so that only a few numbers of each candidate are held: whether a row repeats is known
// only when all have been seen.
std::vector<fs::path> merge_candidates(const fs::path& folder, std::span<const Outcome> outcomes,
                                       const ResultFolder& top) {
    FalseAlarms false_alarms;
    std::vector<fs::path> stores;
    std::vector<WithCandidates> with_candidates;
    SourceLinker linker;
    for (const Outcome& outcome : outcomes) {
        if (!outcome.error.empty()) continue;
        const fs::path& path = stores.emplace_back(folder / outcome.folder / store_name);
        try {
            const Store store(path);
            const std::vector<Candidate> candidates = store.candidates();
            linker.add(store, candidates);
            false_alarms.add(store.background());
            if (std::ranges::any_of(candidates, is_accepted)) with_candidates.push_back({&outcome, stores.size() - 1});
        } catch (const InputError& error) {
            throw InputError(std::string(error.what()) + " Remove the folder " + path.parent_path().string() +
                             ", and the same command makes only that again.");
        }
    }
    const auto identities = linker.identify();
    TextFile table(top.draft(candidates_name));
    table.write(candidate_columns() + ",folder,version,settings\n");
    for (const auto& [outcome, number] : with_candidates) {
        const Store store(stores[number]);
        const std::string origin = "," + path_cell(outcome->folder) + "," + std::string(version) + "," +
                                   text_cell(changed_settings(store.settings())) + "\n";
        const Header& header = store.origin().header;
        const Astrometry astrometry(header, store.settings());
        for (Candidate& c : store.candidates()) {
            false_alarms.rate(c);
            if (is_accepted(c))
                table.write(candidate_row(c, header, astrometry, identity_of(identities[number], c.id)) + origin);
        }
    }
    table.close();
    return stores;
}

void merge(const Destination& destination, std::span<const Outcome> outcomes, const ResultFolder& top) {
    const std::vector<fs::path> stores = merge_candidates(destination.folder, outcomes, top);
    if (destination.report) draft_report(stores, top);
    write_file(top.draft(summary_name), batch_json(destination.folder, outcomes));
}

}  // namespace hd
