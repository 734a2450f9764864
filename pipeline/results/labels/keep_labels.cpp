#include "pipeline/results/labels/keep_labels.hpp"

#include <algorithm>

#include "pipeline/results/tables/results.hpp"

namespace hd {
namespace {

void draft_tables(const Store& store, const ResultFolder& folder) {
    const Header& header = store.origin().header;
    const Astrometry astrometry(header, store.settings());
    const std::vector<Identity> identities = store.identities();
    std::string accepted = candidate_columns() + "\n";
    std::string rejected = candidate_columns() + ",reason\n";
    for (const Candidate& c : store.candidates()) {
        const std::string row = candidate_row(c, header, astrometry, identity_of(identities, c.id));
        (c.reason.empty() ? accepted : rejected) += row + (c.reason.empty() ? "" : ",") + c.reason + "\n";
    }
    write_file(folder.draft(candidates_name), accepted);
    write_file(folder.draft(rejected_name), rejected);
}

}  // namespace

void keep_labels(const std::filesystem::path& store, std::span<const Candidate> candidates) {
    const std::vector<Candidate> before = Store(store).candidates();
    std::vector<const Candidate*> changed;
    for (std::size_t i = 0; i < std::min(candidates.size(), before.size()); ++i) {
        const Candidate& now = candidates[i];
        if (now.label != before[i].label || (now.fetch >= 0 && now.fetch != before[i].fetch)) changed.push_back(&now);
    }
    if (changed.empty()) return;
    const std::filesystem::path place = store.has_parent_path() ? store.parent_path() : ".";
    const bool has_tables = store.filename() == store_name && std::filesystem::exists(place / summary_name);
    const std::array names = {rejected_name, candidates_name, report_name};
    std::optional<ResultFolder> folder;
    if (has_tables) folder.emplace(Destination{.folder = place, .overwrite = true}, names);
    {
        Store open(store, Store::Append());
        for (const Candidate* candidate : changed) open.set_label(*candidate);
        open.commit();
        if (!folder) return;
        draft_tables(open, *folder);
    }
    if (std::filesystem::exists(place / report_name)) draft_report(std::array{store}, *folder);
    folder->commit();
}

}  // namespace hd
