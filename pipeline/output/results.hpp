#pragma once

#include <memory>
#include <vector>

#include "pipeline/output/batch.hpp"
#include "pipeline/output/families.hpp"
#include "pipeline/output/summary.hpp"
#include "pipeline/output/tables.hpp"

namespace hd {

class Store;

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
    std::vector<Kinship> kinships_;
    Summary summary_;
};

}  // namespace hd
