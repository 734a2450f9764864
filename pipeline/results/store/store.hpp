#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/results/store/identity.hpp"
#include "pipeline/results/tables/families.hpp"
#include "pipeline/search/journal.hpp"

namespace hd {

class Database;

/// A data file as it was when it was searched.
struct DataFile {
    std::filesystem::path path;  ///< absolute
    std::int64_t bytes = 0;
    std::int64_t modified_ns = 0;

    /// As it is now; with -1 bytes if it is not there.
    static DataFile at(const std::filesystem::path& path);
    friend bool operator==(const DataFile&, const DataFile&) = default;
};

/// Where a run's hits came from. A replay leaves all of this as it is.
struct Origin {
    Header header;  ///< without channels if the hits are the rows of a table
    std::vector<DataFile> files;
    Settings searched;
    Extent extent{};
};

/// A run.sqlite, as docs/store.md describes it. One thread at a time may use it.
///
/// What is written lasts only once it is committed. Failures are thrown as OutputError or InputError.
class Store {
public:
    static constexpr int format = 1;

    /// Opens a store to read it. Refuses any other file, and a newer format.
    explicit Store(const std::filesystem::path& path);
    /// Makes a store without results, which is at once committed.
    Store(const std::filesystem::path& path, Origin origin);
    /// Makes a copy of `from` for a replay with `settings`, without its groups, candidates, families and sources.
    Store(const std::filesystem::path& path, Store& from, const Settings& settings);
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;
    ~Store();

    /// Whether a file begins as an SQLite database does.
    static bool recognises(const std::filesystem::path& path);

    void add(const Entry& entry);
    void add(const Candidate& candidate);
    void add(std::span<const Kinship> families);
    void add(std::span<const Identity> identities);
    void set(const Settings& settings);
    /// Says that a stream has been searched for this many samples from the first, and has no more so far.
    void set_length(std::int64_t samples);
    /// `complete` says that the search reached its end.
    void commit(const Summary& summary, bool complete);

    [[nodiscard]] const Origin& origin() const { return origin_; }
    [[nodiscard]] Settings settings() const;
    /// Without its device and timings.
    [[nodiscard]] Summary summary() const;
    [[nodiscard]] bool complete() const;

    /// Calls `visit` with each stretch's masks and impulses, and its hits if they are wanted.
    void each_stretch(bool with_hits, const std::function<void(const Entry&)>& visit) const;
    [[nodiscard]] std::vector<Group> groups() const;
    /// The latest of each hit. Its events have no footprints or cut-outs.
    [[nodiscard]] std::map<Hit, Measurement, HitOrder> measurements() const;
    /// Gives an event its footprint, which must have `groups` groups, and its cut-out.
    void fill(Event& event, std::size_t groups) const;
    [[nodiscard]] std::int64_t last_event() const;

    /// Accepted and rejected, in the order of their ids, without cut-outs.
    [[nodiscard]] std::vector<Candidate> candidates() const;
    /// Empty if the candidate was not measured. Its times count from origin().extent.first_sample.
    [[nodiscard]] Cutout cutout(const Candidate& candidate) const;
    [[nodiscard]] std::vector<Kinship> families() const;
    /// Of the candidates that are named or repeat, in the order of their ids.
    [[nodiscard]] std::vector<Identity> identities() const;

private:
    void add_stretches(const Entry& entry);
    void add(const Measurement& measurement);
    void check_format() const;
    void read_origin();

    std::unique_ptr<Database> database_;
    Origin origin_;
};

}  // namespace hd
