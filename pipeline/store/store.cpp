#include "pipeline/store/store.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/output/tables.hpp"
#include "pipeline/store/database.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using Row = Database::Row;

constexpr int application_id = 0x686f6472;  // "hodr"
/// The most hits in one blob, which SQLite limits to a gigabyte.
constexpr std::size_t most_hits = 1 << 20;

#pragma pack(push, 4)
/// A hit without its padding.
struct PackedHit {
    double time;
    float dm, width, snr, delay_top, delay_bottom;
};
#pragma pack(pop)
static_assert(sizeof(PackedHit) == 28 && sizeof(MaskedRegion) == 24 && sizeof(Footprint) == 16);

const std::string hit_columns = "time_s REAL, dm REAL, width_s REAL, snr REAL, delay_top REAL, delay_bottom REAL";

std::string schema() {
    std::string fitted =
        "time_s REAL, snr REAL, snr_boxcar REAL, dm REAL, dm_error REAL, width_s REAL, freq_low_mhz REAL, "
        "freq_high_mhz REAL";
    for (const auto& field : Features::fields()) fitted.append(", ").append(field.name).append(" REAL");
    return "PRAGMA page_size = 16384; BEGIN; PRAGMA application_id = " + std::to_string(application_id) +
           "; PRAGMA user_version = " + std::to_string(Store::format) + R"(;
CREATE TABLE header(file TEXT, format TEXT, source_name TEXT, telescope TEXT, ra_deg REAL, dec_deg REAL, beam INTEGER,
  start_mjd INTEGER, start_s REAL, tsamp REAL, samples INTEGER, channel_mhz REAL, freq_mhz BLOB);
CREATE TABLE files(path TEXT, bytes INTEGER, modified_ns INTEGER);
CREATE TABLE search(version TEXT, first_sample INTEGER, samples INTEGER, trigger_snr REAL, user_mask BLOB);
CREATE TABLE settings(stage TEXT, name TEXT, value TEXT);
CREATE TABLE run(id INTEGER PRIMARY KEY, version TEXT, complete INTEGER, seconds_read REAL, seconds_searched REAL,
  bandwidth_mhz REAL, masked_share REAL, hits INTEGER, bandpass BLOB);
CREATE TABLE stretches(complete_until REAL, impulses BLOB, masks BLOB, hits BLOB);
CREATE TABLE groups(members INTEGER, )" +
           hit_columns + R"();
CREATE TABLE measurements(id INTEGER PRIMARY KEY, threshold REAL, )" +
           hit_columns + R"();
CREATE TABLE events(id INTEGER PRIMARY KEY, measurement INTEGER, threshold REAL, dispersion_snr REAL,
  understudy INTEGER, )" +
           fitted + R"();
CREATE TABLE cutouts(event INTEGER PRIMARY KEY, bands INTEGER, bins INTEGER, first_s REAL, bin_s REAL, zero REAL,
  step REAL, levels BLOB, footprint BLOB);
CREATE TABLE candidates(id INTEGER PRIMARY KEY, event INTEGER, reason TEXT, members INTEGER, mjd REAL, sample INTEGER,
  )" + fitted +
           R"();
CREATE TABLE sources(id INTEGER PRIMARY KEY, known TEXT, repeater INTEGER);
CREATE TABLE families(id INTEGER PRIMARY KEY, family INTEGER, map_x REAL, map_y REAL))";
}

// Each of these lists a table's columns once, for both writing and reading.

auto columns(auto& h, const Header& /*type*/) {
    return std::tie(h.file, h.format, h.source_name, h.telescope, h.ra_deg, h.dec_deg, h.beam, h.start.mjd,
                    h.start.seconds, h.tsamp, h.samples, h.channel_mhz, h.freq_mhz);
}

auto columns(auto& e, const Extent& /*type*/) { return std::tie(e.first_sample, e.samples, e.trigger, e.user_mask); }

auto columns(auto& s, const Summary& /*type*/) {
    return std::tie(s.seconds_read, s.seconds_searched, s.bandwidth_mhz, s.masked_share, s.hits, s.bandpass);
}

auto columns(auto& h, const Hit& /*type*/) {
    return std::tie(h.time, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom);
}

auto columns(auto& c, const Candidate& /*type*/) {
    return std::apply(
        [&](auto... field) {
            return std::tie(c.time_s, c.snr, c.snr_boxcar, c.dm, c.dm_error, c.width_s, c.freq_low_mhz, c.freq_high_mhz,
                            c.features.*field.value...);
        },
        Features::fields());
}

/// Adds a row of the `first` values, followed by the columns of `record`.
std::int64_t insert(Database& database, const char* table, const auto& record, const auto&... first) {
    return std::apply([&](const auto&... rest) { return database.insert(table, first..., rest...); },
                      columns(record, record));
}

void read(Row& row, auto& record, auto&... first) {
    std::apply([&](auto&... rest) { row.read(first..., rest...); }, columns(record, record));
}

void write_settings(Database& database, const char* stage, const Settings& settings) {
    database.each("DELETE FROM settings WHERE stage = ?", [](Row&) {}, stage);
    for (const Setting& setting : all_settings()) {
        for (const std::string& item : setting.items(settings)) database.insert("settings", stage, setting.name, item);
    }
}

Settings read_settings(Database& database, const char* stage) {
    std::map<std::string, std::vector<std::string>> items;
    const auto take = [&](Row& row) {
        std::string name;
        row.read(name);
        row.read(items[name].emplace_back());
    };
    database.each("SELECT name, value FROM settings WHERE stage = ? ORDER BY rowid", take, stage);
    Settings settings;
    try {
        for (const auto& [name, values] : items) find_setting(name).assign(settings, values);
        validate(settings);
    } catch (const ConfigError& error) {
        throw InputError(database.path().string() + " has a setting that this hodr cannot use: " + error.what());
    }
    return settings;
}

/// Rounds a cut-out to 256 levels between its least and its greatest value.
void write_cutout(Database& database, const Event& event) {
    const Cutout& cutout = event.candidate.cutout;
    float least = 0;
    float greatest = 0;
    for (const float value : cutout.values) {
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    const float step = std::max(greatest - least, 1e-6F) / 255;
    std::vector<std::uint8_t> levels(cutout.values.size());
    std::ranges::transform(cutout.values, levels.begin(), [&](float value) {
        const float level = (value - least) / step + 0.5F;
        return static_cast<std::uint8_t>(level < 255 ? level : 255);
    });
    database.insert("cutouts", event.candidate.event, cutout.bands, cutout.bins, cutout.first_s, cutout.bin_s, least,
                    step, levels, event.footprint);
}

}  // namespace

DataFile DataFile::at(const fs::path& path) {
    struct stat status = {};
    if (::stat(path.c_str(), &status) != 0) return {fs::absolute(path), -1, 0};
    return {fs::absolute(path), status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

Store::Store(const fs::path& path) : database_(std::make_unique<Database>(path, Database::Use::read)) {
    check_format();
    read_origin();
}

Store::Store(const fs::path& path, Origin origin)
    : database_(std::make_unique<Database>(path, Database::Use::write)), origin_(std::move(origin)) {
    Database& database = *database_;
    database.script(schema());
    insert(database, "header", origin_.header);
    for (const DataFile& file : origin_.files)
        database.insert("files", file.path.string(), file.bytes, file.modified_ns);
    insert(database, "search", origin_.extent, version);
    write_settings(database, "search", origin_.searched);
    set(origin_.searched);
    commit({}, false);
}

Store::Store(const fs::path& path, Store& from, const Settings& settings)
    : database_(std::make_unique<Database>(path, Database::Use::write)), origin_(from.origin_) {
    database_->copy(*from.database_);
    database_->script("BEGIN; DELETE FROM groups; DELETE FROM candidates; DELETE FROM families; DELETE FROM sources");
    set(settings);
}

Store::~Store() = default;

bool Store::recognises(const fs::path& path) {
    std::error_code unknown;
    std::string start;
    if (fs::is_regular_file(path, unknown)) {
        start.resize(16);
        std::ifstream(path).read(start.data(), std::ssize(start));
    }
    return start.starts_with("SQLite format 3");
}

void Store::check_format() const {
    const std::string name = database_->path().string();
    if (database_->number("PRAGMA application_id") != application_id) {
        throw InputError(name + " is not a run of hodr. Name a run.sqlite, or the folder that holds one.");
    }
    const std::int64_t found = database_->number("PRAGMA user_version");
    if (found > format) {
        throw InputError(name + " is in format " + std::to_string(found) + ", but hodr " + std::string(version) +
                         " reads only format " + std::to_string(format) + ". Use a newer hodr.");
    }
}

void Store::read_origin() {
    Database& database = *database_;
    const Header& header = origin_.header;
    const Extent& extent = origin_.extent;
    database.each("SELECT * FROM header", [&](Row& row) { read(row, origin_.header); });
    database.each("SELECT * FROM search", [&](Row& row) {
        std::string searched_by;
        read(row, origin_.extent, searched_by);
    });
    database.each("SELECT * FROM files ORDER BY rowid", [&](Row& row) {
        std::string path;
        DataFile& file = origin_.files.emplace_back();
        row.read(path, file.bytes, file.modified_ns);
        file.path = path;
    });
    origin_.searched = read_settings(database, "search");

    const auto positive = [](double value) { return value > 0 && std::isfinite(value); };
    const auto within = [&](const MaskedRegion& region) {
        return region.first_channel >= 0 && region.first_channel <= region.end_channel &&
               region.end_channel <= header.channels();
    };
    const bool sound = positive(header.tsamp) && positive(header.channel_mhz) &&
                       std::ranges::all_of(header.freq_mhz, positive) && extent.first_sample >= 0 &&
                       extent.samples > 0 && extent.samples <= header.samples - extent.first_sample &&
                       std::ranges::all_of(extent.user_mask, within);
    if (header.format.empty() || (header.channels() > 0 && !sound)) database.damaged("its header makes no sense");
}

void Store::add_stretches(const Entry& entry) {
    if (entry.hits.empty() && entry.impulses.empty() && entry.masks.empty()) return;
    const auto packed = [](std::span<const Hit> hits) {
        std::vector<PackedHit> out;
        out.reserve(hits.size());
        for (const Hit& h : hits) out.push_back({h.time, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom});
        return out;
    };
    const std::vector<char> none;
    std::span<const Hit> hits = entry.hits;
    for (; hits.size() > most_hits; hits = hits.subspan(most_hits)) {
        database_->insert("stretches", -HUGE_VAL, none, none, packed(hits.first(most_hits)));
    }
    database_->insert("stretches", entry.complete_until, entry.impulses, entry.masks, packed(hits));
}

void Store::add(const Measurement& measurement) {
    const std::int64_t id =
        insert(*database_, "measurements", measurement.hit, std::optional<std::int64_t>(), measurement.threshold);
    for (const Event& event : measurement.events) {
        insert(*database_, "events", event.candidate, event.candidate.event, id, event.threshold, event.dispersion_snr,
               event.understudy);
        write_cutout(*database_, event);
    }
}

void Store::add(const Candidate& candidate) {
    const Header& header = origin_.header;
    const double mjd = static_cast<double>(header.start.mjd) + (header.start.seconds + candidate.time_s) / 86400;
    insert(*database_, "candidates", candidate, candidate.id,
           candidate.event > 0 ? std::optional(candidate.event) : std::nullopt, candidate.reason, candidate.members,
           mjd, sample_of(candidate, header));
}

void Store::add(const Entry& entry) {
    add_stretches(entry);
    for (const Group& group : entry.groups) insert(*database_, "groups", group.best, group.members);
    for (const Measurement& measurement : entry.measurements) add(measurement);
    for (const Candidate& candidate : entry.candidates) add(candidate);
}

void Store::add(std::span<const Identity> identities) {
    for (const auto& [id, known, repeater] : identities) database_->insert("sources", id, known, repeater);
}

void Store::add(std::span<const Kinship> families) {
    for (const Kinship& kin : families) database_->insert("families", kin.id, kin.family, kin.map_x, kin.map_y);
}

void Store::set(const Settings& settings) { write_settings(*database_, "run", settings); }

void Store::set_length(std::int64_t samples) {
    origin_.extent.samples = samples;
    origin_.header.samples = origin_.extent.first_sample + samples;
    database_->each("UPDATE search SET samples = ?", [](Row&) {}, samples);
    database_->each("UPDATE header SET samples = ?", [](Row&) {}, origin_.header.samples);
}

void Store::commit(const Summary& summary, bool complete) {
    insert(*database_, "run", summary, 1, version, complete);
    database_->script("COMMIT; BEGIN");
}

Settings Store::settings() const { return read_settings(*database_, "run"); }

Summary Store::summary() const {
    Summary summary;
    database_->each("SELECT seconds_read, seconds_searched, bandwidth_mhz, masked_share, hits, bandpass FROM run",
                    [&](Row& row) { read(row, summary); });
    return summary;
}

bool Store::complete() const { return database_->number("SELECT complete FROM run") != 0; }

void Store::each_stretch(bool with_hits, const std::function<void(const Entry&)>& visit) const {
    Entry entry;
    std::vector<PackedHit> packed;
    const std::string hits = with_hits ? "hits" : "NULL";
    database_->each("SELECT complete_until, impulses, masks, " + hits + " FROM stretches ORDER BY rowid",
                    [&](Row& row) {
                        row.read(entry.complete_until, entry.impulses, entry.masks, packed);
                        entry.hits.clear();
                        for (const PackedHit& h : packed)
                            entry.hits.push_back({h.time, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom});
                        visit(entry);
                    });
}

std::vector<Group> Store::groups() const {
    std::vector<Group> groups;
    database_->each("SELECT * FROM groups ORDER BY rowid", [&](Row& row) {
        Group& group = groups.emplace_back();
        read(row, group.best, group.members);
        const Hit& hit = group.best;
        if (!std::isfinite(hit.time + hit.dm + hit.width + hit.snr)) database_->damaged("a group lacks a value");
    });
    return groups;
}

std::map<Hit, Measurement, HitOrder> Store::measurements() const {
    std::map<std::int64_t, Measurement> by_id;
    database_->each("SELECT * FROM measurements", [&](Row& row) {
        std::int64_t id = 0;
        row.read(id);
        read(row, by_id[id].hit, by_id[id].threshold);
    });
    database_->each("SELECT * FROM events ORDER BY id", [&](Row& row) {
        Event event;
        std::int64_t id = 0;
        read(row, event.candidate, event.candidate.event, id, event.threshold, event.dispersion_snr, event.understudy);
        if (!by_id.contains(id) || !std::isfinite(event.candidate.time_s)) database_->damaged("an event lacks a value");
        by_id[id].events.push_back(std::move(event));
    });
    std::map<Hit, Measurement, HitOrder> by_hit;
    for (auto& [id, measurement] : by_id) by_hit[measurement.hit] = std::move(measurement);
    return by_hit;
}

void Store::fill(Event& event, std::size_t groups) const {
    event.candidate.cutout = cutout(event.candidate);
    database_->each(
        "SELECT footprint FROM cutouts WHERE event = ?", [&](Row& row) { row.read(event.footprint); },
        event.candidate.event);
    if (event.footprint.size() != groups) database_->damaged("an event's footprint does not fit the band");
}

Cutout Store::cutout(const Candidate& candidate) const {
    Cutout cutout;
    const auto take = [&](Row& row) {
        float zero = 0;
        float step = 0;
        std::vector<std::uint8_t> levels;
        row.read(cutout.bands, cutout.bins, cutout.first_s, cutout.bin_s, zero, step, levels);
        if (std::ssize(levels) != std::int64_t{cutout.bands} * cutout.bins)
            database_->damaged("a cut-out is cut short");
        cutout.values.resize(levels.size());
        std::ranges::transform(levels, cutout.values.begin(), [&](float level) { return zero + step * level; });
    };
    database_->each("SELECT bands, bins, first_s, bin_s, zero, step, levels FROM cutouts WHERE event = ?", take,
                    candidate.event);
    return cutout;
}

std::vector<Candidate> Store::candidates() const {
    std::vector<Candidate> candidates;
    database_->each("SELECT * FROM candidates ORDER BY id", [&](Row& row) {
        Candidate& c = candidates.emplace_back();
        std::optional<std::int64_t> event;
        std::optional<std::int64_t> sample;
        double mjd = 0;
        read(row, c, c.id, event, c.reason, c.members, mjd, sample);
        c.event = event.value_or(0);
        if (origin_.header.channels() == 0) c.table_sample = sample.value_or(-1);
    });
    return candidates;
}

std::vector<Kinship> Store::families() const {
    std::vector<Kinship> families;
    database_->each("SELECT * FROM families ORDER BY id", [&](Row& row) {
        Kinship& kin = families.emplace_back();
        row.read(kin.id, kin.family, kin.map_x, kin.map_y);
    });
    return families;
}

std::vector<Identity> Store::identities() const {
    std::vector<Identity> identities;
    database_->each("SELECT * FROM sources ORDER BY id", [&](Row& row) {
        Identity& identity = identities.emplace_back();
        row.read(identity.id, identity.known, identity.repeater);
    });
    return identities;
}

std::int64_t Store::last_event() const { return database_->number("SELECT max(id) FROM events"); }

}  // namespace hd
