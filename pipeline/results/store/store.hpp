#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "hd/search.hpp"
#include "pipeline/results/store/identity.hpp"

namespace hd {

class Database;

/// Orders hits by all their fields, so that a hit can name its group's measurement.
struct HitOrder {
    bool operator()(const Hit& a, const Hit& b) const {
        return std::tie(a.time, a.dm, a.width, a.snr, a.delay_top, a.delay_bottom) <
               std::tie(b.time, b.dm, b.width, b.snr, b.delay_top, b.delay_bottom);
    }
};

/// A time as the tables give it, to a nanosecond. What is worked out from it then agrees with them.
inline double as_printed(double time_s) { return std::round(time_s * 1e9) / 1e9; }

/// The `sample` column. Nothing for a row of a table that gives none.
std::optional<std::int64_t> sample_of(const Candidate& candidate, const Header& header);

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
/// It takes and gives times from the start of the observation, as records have them. It reads every earlier format.
/// What is written lasts only once it is committed. Failures are thrown as OutputError or InputError.
class Store {
public:
    static constexpr int format = 2;

    /// Opens a store to read it. Refuses any other file, and a newer format.
    explicit Store(const std::filesystem::path& path);
    /// Opens a store to add candidates or labels to it.
    struct Append {};
    Store(const std::filesystem::path& path, Append /*tag*/);
    /// Makes a store without results, which is at once committed.
    Store(const std::filesystem::path& path, Origin origin);
    /// Makes a copy of `from` for a replay with `settings`, in the present format, and without its groups,
    /// candidates, families and sources.
    Store(const std::filesystem::path& path, Store& from, const Settings& settings);
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;
    ~Store();

    /// Whether a file begins as an SQLite database does.
    static bool recognises(const std::filesystem::path& path);

    void add(const Records& records);
    void add(const Candidate& candidate);
    void add(std::span<const FamilyMember> families);
    void add(std::span<const Identity> identities);
    void set(const Settings& settings);
    /// Keeps a candidate's label and FETCH's probability with its event, so that they outlast a replay. Any format can.
    void set_label(const Candidate& candidate);
    /// Says that a stream has been searched for this many samples from the first, and that the store has every final
    /// candidate before `final_until_s`.
    void set_length(std::int64_t samples, double final_until_s);
    /// Makes accepted candidates of the open triggers, for a search that was cut off, and returns them. Their ids
    /// follow `last_id`.
    std::vector<Candidate> recover_open_triggers(std::int64_t last_id);
    void remove_open_triggers();
    /// `complete` says that the search reached its end.
    void commit(const Summary& summary, bool complete);
    /// Leaves the summary as it is.
    void commit();

    /// Keeps writers out for as long as it is open, which spares each query the locking of the file.
    void hold() const;

    [[nodiscard]] const Origin& origin() const { return origin_; }
    [[nodiscard]] Settings settings() const;
    /// Without its device and timings.
    [[nodiscard]] Summary summary() const;
    [[nodiscard]] bool complete() const;

    /// Calls `visit` with each stretch's masks, and its hits if they are wanted.
    void each_stretch(bool with_hits, const std::function<void(const Records&)>& visit) const;
    [[nodiscard]] std::vector<Group> groups() const;
    /// The latest of each hit. Its events have no footprints or cut-outs.
    [[nodiscard]] std::map<Hit, Measurement, HitOrder> measurements() const;
    /// Gives an event its footprint, which must have so many coarse `channels`, and its cut-out, if they were kept.
    void fill(Event& event, std::size_t channels) const;
    [[nodiscard]] std::int64_t last_event() const;

    /// Accepted and rejected, in the order of their ids, without cut-outs. They have their labels, and the false-alarm
    /// rates of this store's own background.
    [[nodiscard]] std::vector<Candidate> candidates() const;
    /// Gives a candidate what set_label() was told of its event.
    void recall_label(Candidate& candidate) const;
    [[nodiscard]] Background background() const;
    /// Empty if the candidate was not measured, or its cut-out was not kept.
    [[nodiscard]] Cutout cutout(const Candidate& candidate) const;
    /// The provisional candidates that were neither confirmed nor withdrawn, in the order in which they came.
    [[nodiscard]] std::vector<Candidate> open_triggers() const;
    /// As set_length() has set it, or else NaN.
    [[nodiscard]] double final_until_s() const;
    [[nodiscard]] std::vector<NoiseRecord> noise() const;
    [[nodiscard]] std::vector<FamilyMember> families() const;
    /// Of the candidates that are named or repeat, in the order of their ids.
    [[nodiscard]] std::vector<Identity> identities() const;

private:
    void add_stretches(const Records& records);
    void add(const Measurement& measurement);
    void check_format() const;
    [[nodiscard]] bool has_table(const char* name) const;
    /// Makes the times in a copy of a store of format 1 count from the start of the observation.
    void take_times_from(const Store& earlier);
    void read_origin();

    std::unique_ptr<Database> database_;
    Origin origin_;
    double zero_s_ = 0;  ///< from which format 1 counts all times but those of candidates
};

}  // namespace hd
