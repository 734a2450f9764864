#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/base/io/descriptor.hpp"
#include "pipeline/live/ingest/observation.hpp"

namespace hd::ingest {

inline constexpr std::string_view ledger_name = "ledger.csv";

/// A table that grows by whole lines, also across a kill or a full disk. Failures are thrown as OutputError.
class GrowingTable {
public:
    /// Makes it, or goes on with one that has these columns. It is locked against another process.
    GrowingTable(std::filesystem::path path, const std::string& columns);

    void append(std::string_view lines);
    /// Calls `visit` with each row and its line's number.
    void each_row(const std::function<void(std::string_view, std::int64_t)>& visit) const;
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
    Descriptor file_;
    off_t size_ = 0;
};

/// What became of samples [first, end) of an observation.
struct LedgerRow {
    std::int64_t first = 0, end = 0;
    std::string_view why_lost{};  ///< empty if they were read; then the rest are set
    double searched_s = 0;
    double masked_share = 0;
    std::int64_t last_id = 0;
    std::string folder{};
};

/// The two tables at the top of an ingest's folder: the ledger, and the accepted candidates of all beams.
/// One thread at a time may use it.
class IngestTables {
public:
    /// What the ledger says of a source.
    struct History {
        struct Searched {
            std::string fingerprint;
            ResumePoint resume_point;
        };
        Epoch end;                    ///< of its last row
        std::deque<Searched> latest;  ///< its last thousand observations
    };

    /// Reads the ledger, and takes out of `folders` those that it names.
    IngestTables(const std::filesystem::path& folder, std::set<std::string>& folders);

    /// Adds a row to the ledger, after one for any time since the source's last.
    void enter(const Observation& observation, const LedgerRow& entry);
    /// Adds rows of candidates. With `unless_listed`, which reads the whole table, it leaves out those that it holds.
    void list(std::span<const std::string> rows, bool unless_listed = false);

    [[nodiscard]] const std::map<int, History>& histories() const { return histories_; }

private:
    void note(int source, const Epoch& end, std::string_view fingerprint, const LedgerRow& entry);

    GrowingTable ledger_, candidates_;
    std::map<int, History> histories_;
};

}  // namespace hd::ingest
