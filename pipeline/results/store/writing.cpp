#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>

#include <algorithm>
#include <ranges>

#include "hd/version.hpp"
#include "kernels/cpu/series.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/store/database.hpp"
#include "pipeline/results/store/layout.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using namespace store_layout;
using Row = Database::Row;

/// The most hits in one blob, which SQLite limits to a gigabyte.
constexpr std::size_t most_hits = 1 << 20;

const std::string label_columns = "event INTEGER PRIMARY KEY, label TEXT, fetch REAL";
const std::string picture_columns =
    "event INTEGER PRIMARY KEY, bands INTEGER, bins INTEGER, first_s REAL, bin_s REAL, zero REAL, step REAL, levels "
    "BLOB";
const std::string hit_columns = "time_s REAL, dm REAL, width_s REAL, snr REAL, delay_top REAL, delay_bottom REAL";

/// Each table's name and columns. A later format adds columns only after the last.
std::vector<std::pair<std::string, std::string>> schema() {
    std::string fitted =
        "time_s REAL, snr REAL, snr_boxcar REAL, dm REAL, dm_error REAL, width_s REAL, freq_low_mhz REAL, "
        "freq_high_mhz REAL";
    for (const auto& field : Features::fields()) {
        fitted += fmt::format(", {} REAL{}", field.name, std::isnan(Features().*field.value) ? " DEFAULT NULL" : "");
    }
    return {
        {"header",
         "file TEXT, format TEXT, source_name TEXT, telescope TEXT, ra_deg REAL, dec_deg REAL, beam INTEGER, start_mjd "
         "INTEGER, "
         "start_s REAL, tsamp REAL, samples INTEGER, channel_mhz REAL, freq_mhz BLOB, removed_dm REAL, coherent_dm "
         "REAL, barycentric INTEGER, summed_mhz REAL DEFAULT NULL"},
        {"files", "path TEXT, bytes INTEGER, modified_ns INTEGER"},
        {"search",
         "version TEXT, first_sample INTEGER, samples INTEGER, trigger_snr REAL, user_mask BLOB, final_until_s REAL"},
        {"settings", "stage TEXT, name TEXT, value TEXT"},
        {"run",
         "id INTEGER PRIMARY KEY, version TEXT, complete INTEGER, seconds_read REAL, seconds_searched REAL, "
         "bandwidth_mhz REAL, masked_share REAL, hits INTEGER, bandpass BLOB, background_s REAL"},
        {"stretches", "complete_until REAL, impulses BLOB, masks BLOB, hits BLOB"},
        {"noise",
         "start_s REAL, end_s REAL, sample_s REAL, spectra REAL, removed REAL, variance REAL, clipped_share REAL"},
        {"groups", "members INTEGER, " + hit_columns},
        {"measurements", "id INTEGER PRIMARY KEY, threshold REAL, " + hit_columns},
        {"events",
         "id INTEGER PRIMARY KEY, measurement INTEGER, threshold REAL, dispersion_snr REAL, extra_fit INTEGER, " +
             fitted},
        {"cutouts", picture_columns + ", footprint BLOB"},
        {"sweeps", picture_columns},
        {"triggers",
         "number INTEGER PRIMARY KEY, state TEXT, candidate INTEGER, event INTEGER, members INTEGER, " + fitted},
        {"candidates",
         "id INTEGER PRIMARY KEY, event INTEGER, reason TEXT, members INTEGER, mjd REAL, sample INTEGER, " + fitted},
        {"background", "id INTEGER PRIMARY KEY, reason TEXT, " + fitted},
        {"labels", label_columns},
        {"sources", "id INTEGER PRIMARY KEY, known TEXT, repeater INTEGER"},
        {"families", "id INTEGER PRIMARY KEY, family INTEGER, map_x REAL, map_y REAL"}};
}

/// Begins a transaction that makes whatever tables and columns of the present format are lacking.
void bring_up_to_date(Database& database) {
    database.script("BEGIN; PRAGMA application_id = " + std::to_string(application_id) +
                    "; PRAGMA user_version = " + std::to_string(Store::format));
    const bool is_new = database.number("SELECT count(*) FROM sqlite_master") == 0;
    for (const auto& [table, columns] : schema()) {
        std::int64_t known = is_new ? 0 : database.number("SELECT count(*) FROM pragma_table_info('" + table + "')");
        if (known == 0) {
            database.script(fmt::format("CREATE TABLE {}({})", table, columns));
            continue;
        }
        for (const auto column : std::views::split(columns, ',') | std::views::drop(known)) {
            const std::string_view text(column.begin(), column.end());
            database.script(
                fmt::format("ALTER TABLE {} ADD {}{}", table, text, text.ends_with("NULL") ? "" : " DEFAULT 0"));
        }
    }
}

/// Adds a row of the `first` values, followed by the columns of `record`.
std::int64_t insert(Database& database, const char* table, const auto& record, const auto&... first) {
    return std::apply([&](const auto&... rest) { return database.insert(table, first..., rest...); },
                      columns(record, record));
}

void write_settings(Database& database, const char* stage, const Settings& settings) {
    database.each("DELETE FROM settings WHERE stage = ?", [](Row&) {}, stage);
    for (const Setting& setting : all_settings()) {
        // A replay reads the catalogues and the weights again, from whatever folder it is run in.
        const bool is_read_again = setting.is_path && setting.scope == Setting::Scope::replay;
        for (const std::string& item : setting.items(settings))
            database.insert("settings", stage, setting.name,
                            is_read_again && !item.empty() ? fs::absolute(item).string() : item);
    }
}

/// Rounds a picture to 256 levels between its least and its greatest value. `more` are the table's further columns.
void write_picture(Database& database, const char* table, std::int64_t event, const DynamicSpectrum& cutout,
                   const auto&... more) {
    const auto [least, greatest] = kernels::cpu::find_extremes(cutout.values);
    const float step = std::max(greatest - least, 1e-6F) / 255;
    std::vector<std::uint8_t> levels(cutout.values.size());
    kernels::cpu::round_to_bytes(cutout.values, {least, 1 / step, 0, 255}, levels.data());
    database.insert(table, event, cutout.bands, cutout.bins, cutout.first_s, cutout.bin_s, least, step, levels,
                    more...);
}

void write_cutout(Database& database, const Event& event) {
    const Cutout& cutout = event.candidate.cutout;
    write_picture(database, "cutouts", event.candidate.event, cutout, event.footprint);
    if (cutout.recorded.bands > 0) write_picture(database, "sweeps", event.candidate.event, cutout.recorded);
}

}  // namespace

std::optional<std::int64_t> sample_of(const Candidate& candidate, const Header& header) {
    if (candidate.table_sample >= 0) return candidate.table_sample;
    if (header.tsamp <= 0) return {};
    // From the time as printed, so that a reader who divides it by tsamp gets the same sample.
    return static_cast<std::int64_t>(std::floor(as_printed(candidate.time_s) / header.tsamp));
}

DataFile DataFile::at(const fs::path& path) {
    struct stat status = {};
    if (::stat(input::whole_file(path).c_str(), &status) != 0) return {fs::absolute(path), -1, 0};
    return {fs::absolute(path), status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

Store::Store(const fs::path& path, Origin origin)
    : database_(std::make_unique<Database>(path, Database::Use::write)), origin_(std::move(origin)) {
    Database& database = *database_;
    database.script("PRAGMA page_size = 16384");
    bring_up_to_date(database);
    insert(database, "header", origin_.header);
    for (const DataFile& file : origin_.files)
        database.insert("files", file.path.string(), file.bytes, file.modified_ns);
    const Extent& extent = origin_.extent;
    database.insert("search", version, extent.first_sample, extent.samples, extent.trigger, extent.user_mask, NAN);
    write_settings(database, "search", origin_.searched);
    set(origin_.searched);
    commit({}, false);
}

Store::Store(const fs::path& path, Append /*tag*/) : database_(std::make_unique<Database>(path, Database::Use::write)) {
    check_format();
    read_origin();
    database_->script("BEGIN");
}

Store::Store(const fs::path& path, Store& from, const Settings& settings)
    : database_(std::make_unique<Database>(path, Database::Use::write)), origin_(from.origin_) {
    database_->copy(*from.database_);
    bring_up_to_date(*database_);
    if (from.database_->number("PRAGMA user_version") == 1) {
        database_->script("ALTER TABLE events RENAME understudy TO extra_fit");
        if (origin_.header.summed_mhz) database_->script("UPDATE header SET summed_mhz = 0");
        take_times_from(from);
    }
    database_->script("DELETE FROM groups; DELETE FROM candidates; DELETE FROM families; DELETE FROM sources");
    set(settings);
}

void Store::take_times_from(const Store& earlier) {
    if (earlier.zero_s_ == 0) return;
    for (const char* update :
         {"measurements SET time_s = time_s", "events SET time_s = time_s", "cutouts SET first_s = first_s"})
        database_->each(fmt::format("UPDATE {} + ?", update), [](Row&) {}, earlier.zero_s_);
    database_->script("DELETE FROM stretches");
    earlier.each_stretch(true, [&](const Records& records) { add_stretches(records); });
}

void Store::add_stretches(const Records& records) {
    if (records.hits.empty() && records.masks.empty()) return;
    const auto packed = [&](std::span<const Hit> hits) {
        std::vector<PackedHit> out;
        out.reserve(hits.size());
        for (const Hit& h : hits) out.push_back({h.time, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom});
        return out;
    };
    const std::vector<char> none;
    std::span<const Hit> hits = records.hits;
    for (; hits.size() > most_hits; hits = hits.subspan(most_hits)) {
        database_->insert("stretches", -HUGE_VAL, none, none, packed(hits.first(most_hits)));
    }
    database_->insert("stretches", records.hits_until, none, records.masks, packed(hits));
}

void Store::add(const Measurement& measurement) {
    const std::int64_t id =
        insert(*database_, "measurements", measurement.hit, std::optional<std::int64_t>(), measurement.threshold);
    for (const Event& event : measurement.events) {
        const Candidate& fit = event.candidate;
        insert(*database_, "events", fit, fit.event, id, event.threshold, event.dispersion_snr, event.extra);
        if (!event.footprint.empty()) write_cutout(*database_, event);
    }
}

void Store::add(const Candidate& candidate) {
    const Header& header = origin_.header;
    const double mjd = mjd_of(header.start, candidate.time_s);
    insert(*database_, "candidates", candidate, candidate.id,
           candidate.event > 0 ? std::optional(candidate.event) : std::nullopt, candidate.reason, candidate.members,
           mjd, sample_of(candidate, header));
    if (candidate.trigger == 0) return;
    database_->each(
        "UPDATE triggers SET state = 'final', candidate = ? WHERE number = ?", [](Row&) {}, candidate.id,
        candidate.trigger);
}

void Store::add(const Records& records) {
    Database& database = *database_;
    add_stretches(records);
    for (const NoiseRecord& record : records.noise) insert(database, "noise", record);
    for (const Group& group : records.groups) insert(database, "groups", group.best, group.members);
    for (const Measurement& measurement : records.measurements) add(measurement);
    for (const std::vector<Candidate>* triggers : {&records.early, &records.provisional}) {
        for (const Candidate& sent : *triggers) {
            database.each(
                "UPDATE triggers SET state = 'early', number = -number WHERE number = ?", [](Row&) {}, sent.trigger);
            insert(database, "triggers", sent, sent.trigger, "provisional", std::optional<std::int64_t>(), sent.event,
                   sent.members);
        }
    }
    for (const Candidate& later : records.revised) {
        database.each(
            "UPDATE triggers SET event = ? WHERE number = ? AND event = 0", [](Row&) {}, later.event, later.trigger);
    }
    for (const Candidate& candidate : records.candidates) add(candidate);
    for (const Candidate& gone : records.withdrawn) {
        database.each("UPDATE triggers SET state = 'withdrawn' WHERE number = ?", [](Row&) {}, gone.trigger);
    }
}

void Store::add(std::span<const Identity> identities) {
    for (const auto& [id, known, repeater] : identities) database_->insert("sources", id, known, repeater);
}

void Store::add(std::span<const FamilyMember> families) {
    for (const FamilyMember& member : families)
        database_->insert("families", member.id, member.family, member.map_x, member.map_y);
}

void Store::set_label(const Candidate& candidate) {
    database_->each("CREATE TABLE IF NOT EXISTS labels(" + label_columns + ")", [](Row&) {});
    database_->insert("labels", label_key(candidate), candidate.label, candidate.fetch);
}

void Store::commit() { database_->script("COMMIT; BEGIN"); }

void Store::set(const Settings& settings) { write_settings(*database_, "run", settings); }

std::vector<Candidate> Store::recover_open_triggers(std::int64_t last_id) {
    std::vector<Candidate> recovered = open_triggers();
    std::ranges::stable_sort(recovered, {}, &Candidate::time_s);
    for (Candidate& candidate : recovered) {
        candidate.id = ++last_id;
        add(candidate);
        database_->each("UPDATE triggers SET state = 'recovered' WHERE number = ?", [](Row&) {}, candidate.trigger);
    }
    return recovered;
}

void Store::remove_open_triggers() { database_->script("DELETE FROM triggers WHERE state = 'provisional'"); }

void Store::set_length(std::int64_t samples, double final_until_s) {
    origin_.extent.samples = samples;
    origin_.header.samples = origin_.extent.first_sample + samples;
    database_->each("UPDATE search SET samples = ?, final_until_s = ?", [](Row&) {}, samples, final_until_s);
    database_->each("UPDATE header SET samples = ?", [](Row&) {}, origin_.header.samples);
}

void Store::commit(const Summary& summary, bool complete) {
    std::apply(
        [&](const auto&... totals) {
            database_->insert("run", 1, version, complete, totals..., summary.background.seconds);
        },
        columns(summary, summary));
    for (const Candidate& c : summary.background.candidates) insert(*database_, "background", c, c.id, c.reason);
    commit();
}

}  // namespace hd
