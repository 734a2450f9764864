// Completes the runs that were open, or not yet made into folders, when an earlier process ended.

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/live/ingest/ingest_folder.hpp"

namespace hd::ingest {

/// What the tables may lack.
struct IngestFolder::Recovery {
    std::set<std::string> unentered;  ///< folders that the ledger does not name
    std::vector<CandidateRow> rows;
    std::vector<std::pair<Observation, LedgerRow>> entries;

    /// How far an observation had come before the run in hand.
    [[nodiscard]] IngestTables::History::Searched reached(const Draft& draft, const IngestTables& tables) const {
        for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
            if (entry->first.source == draft.source)
                return {entry->first.fingerprint, entry->second.end, entry->second.last_id};
        }
        const auto history = tables.histories().find(draft.source);
        return history == tables.histories().end() ? IngestTables::History::Searched{} : history->second.latest.back();
    }
};

/// The table of candidates may have grown for months, so it is read only once for all the beams.
void IngestFolder::recover() {
    std::vector<Draft> drafts;
    Recovery recovery;
    for (const auto& file : std::filesystem::directory_iterator(folder_ / live_name)) {
        if (const auto draft = Draft::named(file.path().filename())) {
            drafts.push_back(*draft);
            recovery.unentered.insert(draft->folder);
        }
    }
    std::ranges::sort(drafts, {}, &Draft::folder);
    tables_.emplace(folder_, recovery.unentered);
    std::erase_if(drafts, [&](const Draft& draft) { return !salvage(draft, recovery); });
    tables_->list_missing(std::move(recovery.rows));
    for (const auto& [observation, entry] : recovery.entries) tables_->enter(observation, entry);
    for (Draft& draft : drafts) run_finisher_.post({std::move(draft), {}}, 1);
}

/// Removes the store, and returns false, if it holds nothing of its own or cannot be read.
bool IngestFolder::salvage(const Draft& draft, Recovery& recovery) const {
    try {
        auto store = std::make_unique<Store>(path_of(draft));
        const Summary summary = store->summary();
        if (summary.seconds_read > 0 && !recovery.unentered.contains(draft.folder)) return true;
        const Extent extent = store->origin().extent;
        const auto before = recovery.reached(draft, *tables_);
        const bool follows = before.fingerprint == draft.fingerprint && extent.first_sample > 0;
        // A kill during a rotation leaves the next run's data and triggers in the one before too.
        if (summary.seconds_read > 0 && !(follows && extent.first_sample < before.end)) {
            spdlog::info("Completing {}, of which {:.1f} s were searched.", draft.folder, summary.seconds_read);
            std::vector<Candidate> candidates = store->candidates();
            std::int64_t last_id = candidates.empty() ? (follows ? before.last_id : 0) : candidates.back().id;
            const std::vector<Candidate> triggers = store->open_triggers();
            if (const double final_until_s = store->final_until_s(); !std::isnan(final_until_s)) {
                ResumeNotes(folder_, draft.source)
                    .note_kill(draft.fingerprint, extent.first_sample + extent.samples, final_until_s, triggers);
            }
            if (!triggers.empty()) {
                store.reset();
                store = std::make_unique<Store>(path_of(draft), Store::Append{});
                std::ranges::move(store->recover_open_triggers(last_id), std::back_inserter(candidates));
                store->commit(summary, false);
                last_id = candidates.back().id;
            }
            const Header& header = store->origin().header;
            RowMaker(header, settings_of(*store)).add(candidates, recovery.rows);
            recovery.entries.emplace_back(Observation{draft.source, draft.fingerprint, header},
                                          entry_of(*store, draft, last_id));
            return true;
        }
    } catch (const InputError& error) {
        set_aside(draft, error);
    }
    std::error_code not_empty;
    std::filesystem::remove(folder_ / draft.folder, not_empty);
    remove(draft);
    return false;
}

}  // namespace hd::ingest
