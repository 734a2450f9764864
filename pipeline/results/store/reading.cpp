#include <algorithm>
#include <fstream>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/results/store/database.hpp"
#include "pipeline/results/store/layout.hpp"
#include "pipeline/search/score/background.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using namespace store_layout;
using Row = Database::Row;

void read(Row& row, auto& record, auto&... first) {
    std::apply([&](auto&... rest) { row.read(first..., rest...); }, columns(record, record));
}

Settings read_settings(Database& database, const char* stage) {
    std::map<std::string, std::vector<std::string>> items;
    const auto take = [&](Row& row) {
        std::string name;
        row.read(name);
        row.read(items[name].emplace_back());
    };
    database.each("SELECT name, value FROM settings WHERE stage = ? ORDER BY rowid", take, stage);
    items.erase("one_pass");  // of format 1
    Settings settings;
    try {
        for (const auto& [name, values] : items) find_setting(name).assign(settings, values);
        validate(settings);
    } catch (const ConfigError& error) {
        throw InputError(database.path().string() + " has a setting that this hodr cannot use: " + error.what());
    }
    return settings;
}

}  // namespace

Store::Store(const fs::path& path) : database_(std::make_unique<Database>(path, Database::Use::read)) {
    check_format();
    read_origin();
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
                         " reads only up to format " + std::to_string(format) + ". Use a newer hodr.");
    }
}

void Store::hold() const { database_->script("BEGIN"); }

bool Store::has_table(const char* name) const {
    return database_->number(std::string("SELECT count(*) FROM sqlite_master WHERE name = '") + name + "'") > 0;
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
    if (database.number("PRAGMA user_version") == 1) {
        zero_s_ = static_cast<double>(extent.first_sample) * header.tsamp;
        if (header.channels() == 1) origin_.header.summed_mhz = 0;
    }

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

Settings Store::settings() const { return read_settings(*database_, "run"); }

Summary Store::summary() const {
    Summary summary;
    database_->each("SELECT seconds_read, seconds_searched, bandwidth_mhz, masked_share, hits, bandpass FROM run",
                    [&](Row& row) { read(row, summary); });
    summary.background = background();
    return summary;
}

Background Store::background() const {
    Background background;
    if (!has_table("background")) return background;
    database_->each("SELECT background_s FROM run", [&](Row& row) { row.read(background.seconds); });
    database_->each("SELECT * FROM background ORDER BY id", [&](Row& row) {
        Candidate& c = background.candidates.emplace_back();
        read(row, c, c.id, c.reason);
    });
    return background;
}

void Store::recall_label(Candidate& candidate) const {
    database_->each(
        "SELECT label, fetch FROM labels WHERE event = ?",
        [&](Row& row) { row.read(candidate.label, candidate.fetch); }, label_key(candidate));
}

bool Store::complete() const { return database_->number("SELECT complete FROM run") != 0; }

void Store::each_stretch(bool with_hits, const std::function<void(const Records&)>& visit) const {
    Records records;
    std::vector<PackedHit> packed;
    const std::string hits = with_hits ? "hits" : "NULL";
    database_->each("SELECT complete_until, masks, " + hits + " FROM stretches ORDER BY rowid", [&](Row& row) {
        row.read(records.hits_until, records.masks, packed);
        records.hits_until += zero_s_;
        records.hits.clear();
        for (const PackedHit& h : packed) {
            records.hits.push_back({h.time + zero_s_, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom});
        }
        visit(records);
    });
}

std::vector<Group> Store::groups() const {
    std::vector<Group> groups;
    database_->each("SELECT * FROM groups ORDER BY rowid", [&](Row& row) {
        Group& group = groups.emplace_back();
        read(row, group.best, group.members);
        Hit& hit = group.best;
        hit.time += zero_s_;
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
        by_id[id].hit.time += zero_s_;
    });
    database_->each("SELECT * FROM events ORDER BY id", [&](Row& row) {
        Event event;
        std::int64_t id = 0;
        read(row, event.candidate, event.candidate.event, id, event.threshold, event.dispersion_snr, event.extra);
        event.candidate.time_s += zero_s_;
        if (!by_id.contains(id) || !std::isfinite(event.candidate.time_s)) database_->damaged("an event lacks a value");
        by_id[id].events.push_back(std::move(event));
    });
    std::map<Hit, Measurement, HitOrder> by_hit;
    for (auto& [id, measurement] : by_id) by_hit[measurement.hit] = std::move(measurement);
    return by_hit;
}

void Store::fill(Event& event, std::size_t channels) const {
    event.candidate.cutout = cutout(event.candidate);
    database_->each(
        "SELECT footprint FROM cutouts WHERE event = ?", [&](Row& row) { row.read(event.footprint); },
        event.candidate.event);
    if (!event.footprint.empty() && event.footprint.size() != channels)
        database_->damaged("an event's footprint does not fit the band");
}

Cutout Store::cutout(const Candidate& candidate) const {
    const auto picture_in = [&](const std::string& table) {
        DynamicSpectrum picture;
        const auto take = [&](Row& row) {
            float zero = 0;
            float step = 0;
            std::vector<std::uint8_t> levels;
            row.read(picture.bands, picture.bins, picture.first_s, picture.bin_s, zero, step, levels);
            picture.first_s += zero_s_;
            if (std::ssize(levels) != std::int64_t{picture.bands} * picture.bins)
                database_->damaged("a cut-out is cut short");
            picture.values.resize(levels.size());
            std::ranges::transform(levels, picture.values.begin(), [&](float level) { return zero + step * level; });
        };
        database_->each("SELECT bands, bins, first_s, bin_s, zero, step, levels FROM " + table + " WHERE event = ?",
                        take, candidate.event);
        return picture;
    };
    return {picture_in("cutouts"), has_table("sweeps") ? picture_in("sweeps") : DynamicSpectrum()};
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
    FalseAlarms false_alarms;
    false_alarms.add(background());
    const bool labelled = has_table("labels") && database_->number("SELECT count(*) FROM labels") > 0;
    for (Candidate& candidate : candidates) {
        false_alarms.rate(candidate);
        if (labelled) recall_label(candidate);
    }
    return candidates;
}

std::vector<Candidate> Store::open_triggers() const {
    std::vector<Candidate> triggers;
    if (!has_table("triggers")) return triggers;
    database_->each("SELECT * FROM triggers WHERE state = 'provisional' ORDER BY number", [&](Row& row) {
        Candidate& sent = triggers.emplace_back();
        std::string state;
        read(row, sent, sent.trigger, state, sent.id, sent.event, sent.members);
    });
    return triggers;
}

double Store::final_until_s() const {
    double seconds = NAN;
    if (has_table("triggers"))
        database_->each("SELECT final_until_s FROM search", [&](Row& row) { row.read(seconds); });
    return seconds;
}

std::vector<NoiseRecord> Store::noise() const {
    std::vector<NoiseRecord> records;
    if (has_table("noise"))
        database_->each("SELECT * FROM noise ORDER BY rowid", [&](Row& row) { read(row, records.emplace_back()); });
    return records;
}

std::vector<FamilyMember> Store::families() const {
    std::vector<FamilyMember> families;
    database_->each("SELECT * FROM families ORDER BY id", [&](Row& row) {
        FamilyMember& member = families.emplace_back();
        row.read(member.id, member.family, member.map_x, member.map_y);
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
