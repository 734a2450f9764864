#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/base/text/growing_table.hpp"
#include "pipeline/live/ingest/observation.hpp"

namespace hd::ingest {

inline constexpr std::string_view ledger_name = "ledger.csv";

/// What became of samples [first, end) of an observation.
struct LedgerRow {
    std::int64_t first = 0, end = 0;
    std::string_view why_lost{};  ///< empty if they were read; then the rest are set
    double searched_s = 0;
    double masked_share = 0;
    std::int64_t last_id = 0;
    std::string folder{};
};

/// A row of candidates.csv, without its line end.
struct CandidateRow {
    std::string text;
    std::string file;  ///< the source that it names
};

/// The two tables at the top of an ingest's folder: the ledger, and the accepted candidates of all beams.
/// One thread at a time may use it.
class IngestTables {
public:
    /// What the ledger says of a source.
    struct History {
        struct Searched {
            std::string fingerprint;
            std::int64_t end = 0, last_id = 0;
        };
        Epoch end;                    ///< of its last row
        std::deque<Searched> latest;  ///< its last thousand observations
    };

    /// Reads the ledger, and takes out of `folders` those that it names.
    IngestTables(const std::filesystem::path& folder, std::set<std::string>& folders);

    /// Adds a row to the ledger, after one for any time since the source's last.
    void enter(const Observation& observation, const LedgerRow& entry);
    void list(std::span<const CandidateRow> rows);
    /// Likewise, but it reads the whole table, and leaves out the rows that it holds.
    void list_missing(std::vector<CandidateRow> rows);
    /// Puts back any rows that an editor has dropped from the end of either.
    void check();

    [[nodiscard]] const std::map<int, History>& histories() const { return histories_; }

private:
    void note(int source, const Epoch& end, std::string_view fingerprint, const LedgerRow& entry);

    GrowingTable ledger_, candidates_;
    std::map<int, History> histories_;
};

}  // namespace hd::ingest
