#pragma once

#include <memory>
#include <vector>

#include "hd/run.hpp"
#include "pipeline/results/tables/families.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {

class Store;

/// An observation's place in a run.
struct Slot {
    Destination destination;
    Watcher& watcher;
    std::size_t index = 0, count = 1;
    std::size_t worker = 0;  ///< no two jobs run on one worker at a time
};

/// Drafts the report of some stores. It can be made again from them, so a failure is only logged.
void draft_report(std::span<const std::filesystem::path> stores, const ResultFolder& folder);

/// Counts a final candidate, and gives it to a store and a sink, with any label that the store has for it.
void publish(Candidate candidate, Store& store, Sink& sink, Summary& summary);

/// Gives the masks, groups and candidates of a store to its copy `to`, and to `sink`. The summary has no timings.
Summary publish_again(const Store& from, Store& to, Sink& sink);

/// Makes one observation's folder from what a search or a replay finds, and keeps the run's watcher told.
class Results final : public Sink {
public:
    /// `header`, and what `provenance` refers to, must outlive it.
    Results(const Slot& slot, const Header& header, const Provenance& provenance);

    [[nodiscard]] ResultFolder& folder() { return folder_; }

    void candidate(const Candidate& candidate) override;
    void alert(const Candidate& candidate) override { watcher_.alert(candidate); }
    void masked(std::span<const MaskedRegion> regions) override;
    void progress(std::int64_t done, std::int64_t total) override { watcher_.progress(done, total); }

    /// Closes the tables and finds the families.
    void conclude(Summary summary);
    /// Then completes the store, which must be the folder's draft, writes the report, and puts all the files in place.
    /// `complete` says that the search reached its end.
    void commit(std::unique_ptr<Store> store, bool complete);

private:
    void count_time(const char* stage, double seconds);

    Watcher& watcher_;
    const Header& header_;
    Provenance provenance_;
    bool report_;
    ResultFolder folder_;
    Tables tables_;
    Families families_;
    std::vector<FamilyMember> members_;
    Summary summary_;
};

}  // namespace hd
