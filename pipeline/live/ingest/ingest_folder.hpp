#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "pipeline/live/ingest/ingest_tables.hpp"
#include "pipeline/live/ingest/job_thread.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/sources/catalogue.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder_lock.hpp"

namespace hd::ingest {

/// The next results of a part: a stretch of an observation that becomes one folder. With them its store holds all
/// that will ever be found in `extent`, and nothing beyond.
struct RunUpdate {
    std::shared_ptr<const Observation> observation;
    Extent extent;  ///< of the part so far
    Records records;
    Summary summary;  ///< of the part so far
    bool last = false;
};

/// Samples that were received and not searched.
struct Loss {
    std::shared_ptr<const Observation> observation;
    LedgerRow entry;
};

/// An ingest's folder, which two threads write for all the beams.
///
/// A part is a store in a hidden folder while it grows. Its candidates are listed once they are committed, and it is
/// entered in the ledger once it is closed. It is then made into a folder of results, and removed. A later process
/// takes up those steps wherever one was killed, and repeats none.
class IngestFolder {
public:
    /// Throws OutputError, also if the folder is in use or holds a search's results. `failed` is told, on another
    /// thread, of a failure to write; add() then throws it.
    IngestFolder(const std::filesystem::path& folder, Settings settings, bool report,
                 const std::function<void(std::exception_ptr)>& failed);

    /// Where an earlier process left off, if this observation was among the latest from its source.
    [[nodiscard]] std::optional<ResumePoint> resume_point(const Observation& observation) const;

    /// These wait only if the disk is far behind. Any thread may call them.
    void add(RunUpdate update);
    void add(Loss loss);

    /// Returns once all is written.
    void finish();

private:
    using Job = std::variant<RunUpdate, Loss>;

    /// A part's hidden store, whose name says what the store does not.
    struct Draft {
        int source = 0;
        std::string fingerprint, folder;

        static std::optional<Draft> named(const std::string& name);
        [[nodiscard]] std::string name() const;
    };
    struct Open {
        Draft draft;
        std::shared_ptr<const Observation> observation;
        std::unique_ptr<Store> store;
        KnownSources known;
        Astrometry astrometry;
        Summary summary{};
        std::int64_t last_id = 0;
        std::vector<std::string> uncommitted{};  ///< rows of candidates
        bool changed = false;
    };
    struct Closed {
        Draft draft;
        Summary summary;  ///< only for what a store does not keep
    };
    /// What the tables may lack of the parts that were open when a process ended.
    struct Unentered {
        std::vector<std::string> rows;
        std::vector<std::pair<Observation, LedgerRow>> entries;
    };

    [[nodiscard]] std::filesystem::path path_of(const Draft& draft) const;
    void recover(const std::vector<Draft>& drafts, const std::set<std::string>& unentered);
    bool salvage(const Draft& draft, Unentered* missing) const;
    Open open(const RunUpdate& first) const;
    void write(std::vector<Job>& jobs);
    void write(RunUpdate& update);
    void commit(Open& part);
    void complete(const Closed& part) const;

    std::filesystem::path folder_;
    FolderLock lock_;
    Settings settings_;
    bool report_;
    std::optional<IngestTables> tables_;
    std::map<int, IngestTables::History> earlier_;  ///< as this process found them
    std::map<int, Open> open_;                      ///< by source
    JobThread<Closed> finisher_;
    JobThread<Job> store_writer_;
};

}  // namespace hd::ingest
