#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "pipeline/live/ingest/ingest_tables.hpp"
#include "pipeline/live/ingest/job_thread.hpp"
#include "pipeline/live/ingest/resume.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/sources/catalogue.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder_lock.hpp"

namespace hd::ingest {

/// What a run covers.
struct RunState {
    Extent extent;
    Summary summary;
};

/// The next results of a source's open run.
struct RunUpdate {
    std::shared_ptr<const Observation> observation;
    RunState state;
    Records records;
    double final_until_s = 0;  ///< the run now has every candidate before this
    std::int64_t last_id = 0;  ///< of the observation's candidates up to there
    bool last = false;
    std::optional<RunState> next{};  ///< after the last: the run that follows on, and takes over the open triggers
};

/// Samples that were received and not searched.
struct Loss {
    std::shared_ptr<const Observation> observation;
    LedgerRow entry;
};

struct SourceJoint {
    int source = 0;
    ResumeNotes::Joint joint;
};

/// An ingest's folder, which two threads write for all the beams.
///
/// A run is a store in a hidden folder while it grows. Its candidates are listed once they are committed, and it is
/// entered in the ledger once it is closed. It is then made into a folder of results, and removed. A later process
/// takes up those steps wherever one was killed, and repeats none.
class IngestFolder {
public:
    /// Throws OutputError, also if the folder is in use or holds a search's results. `failed` is told, on another
    /// thread, of a failure to write; add() then throws it.
    IngestFolder(const std::filesystem::path& folder, Settings settings, bool report,
                 const std::function<void(std::exception_ptr)>& failed);

    /// Where an earlier process left off, if this observation was among the latest from its source.
    [[nodiscard]] std::optional<ResumePoint> resume_point(const Observation& observation,
                                                          const std::string& header_checksum) const;

    /// These wait only if the disk is far behind. Any thread may call them.
    void add(RunUpdate update);
    void add(Loss loss) { store_writer_.post(std::move(loss), sizeof(Loss)); }
    void add(SourceJoint joint) { store_writer_.post(std::move(joint), sizeof(SourceJoint)); }

    /// Returns once all is written.
    void finish();

private:
    using Job = std::variant<RunUpdate, Loss, SourceJoint>;

    /// A run's hidden store, whose name says what the store does not.
    struct Draft {
        int source = 0;
        std::string fingerprint, folder;

        static std::optional<Draft> named(const std::string& name);
        [[nodiscard]] std::string name() const;
    };
    /// Makes the rows of an observation's accepted candidates.
    struct RowMaker {
        RowMaker(const Header& observed, const Settings& settings);
        void add(std::span<const Candidate> candidates, std::vector<CandidateRow>& rows) const;

        const Header& header;
        KnownSources known;
        Astrometry astrometry;
    };
    struct OpenRun {
        Draft draft;
        std::shared_ptr<const Observation> observation;
        std::unique_ptr<Store> store;
        RowMaker row_maker;
        Summary summary;
        std::int64_t last_id = 0;
        std::vector<CandidateRow> uncommitted{};
        bool changed = true;
    };
    struct ClosedRun {
        Draft draft;
        Summary summary;  ///< only for what a store does not keep
    };
    struct Recovery;

    [[nodiscard]] std::filesystem::path path_of(const Draft& draft) const;
    [[nodiscard]] LedgerRow entry_of(const Store& store, const Draft& draft, std::int64_t last_id) const;
    [[nodiscard]] Settings settings_of(const Store& store) const;
    void set_aside(const Draft& draft, const Error& error) const;
    void remove(const Draft& draft) const;

    // In recovery.cpp.
    void recover();
    bool salvage(const Draft& draft, Recovery& recovery) const;

    [[nodiscard]] OpenRun open(std::shared_ptr<const Observation> observation, const RunState& state) const;
    void write(std::vector<Job>& jobs);
    void write(RunUpdate& update);
    void close(const RunUpdate& update);
    void commit(OpenRun& run);
    void complete(const ClosedRun& run) const;

    std::filesystem::path folder_;
    FolderLock lock_;
    Settings settings_;
    bool report_;
    std::optional<IngestTables> tables_;
    std::map<int, std::pair<IngestTables::History, ResumeNotes>> earlier_;  ///< by source, as this process found them
    std::map<int, OpenRun> open_;                                           ///< by source
    JobThread<ClosedRun> run_finisher_;
    JobThread<Job> store_writer_;
};

/// The hidden folder of the stores that are still growing.
inline constexpr std::string_view live_name = ".live";

}  // namespace hd::ingest
