// The page is fixed markup, styles and scripts, and data in blocks of JSON. A block of pictures is parsed only when
// it is shown. web/model.js reads what is written here.

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "hd/report.hpp"
#include "hd/version.hpp"
#include "pipeline/results/report/assets.hpp"
#include "pipeline/results/report/band_images.hpp"
#include "pipeline/results/report/candidate_images.hpp"
#include "pipeline/results/report/palette.hpp"
#include "pipeline/results/tables/tables.hpp"
#include "pipeline/results/tables/threads.hpp"

namespace hd::report {
namespace {

using Json = nlohmann::json;

/// With ShownRuns::usual_rows, these keep a page to some tens of megabytes.
constexpr std::size_t most_pictured = 1000;
constexpr std::size_t least_pictured = 200;  ///< of each kind
constexpr std::size_t most_band_images = 64;

/// JSON that cannot end its script element, whatever bytes a file's name or header has.
std::string inert(const Json& json) {
    std::string text;
    for (const char letter : json.dump(-1, ' ', false, Json::error_handler_t::replace)) {
        if (letter == '<') {
            text += "\\u003c";
        } else {
            text += letter;
        }
    }
    return text;
}

void write_block(TextFile& out, const std::string& id, std::string_view json) {
    out.write(fmt::format(R"(<script type="application/json" id="{}">)", id));
    out.write(json);
    out.write("</script>\n");
}

/// Appends a number, rounded to `decimals`, and a comma.
void append(std::string& text, double value, int decimals) {
    double scale = 1;
    for (int i = 0; i < decimals; ++i) scale *= 10;
    const double rounded = std::round(value * scale) / scale;
    if (std::isfinite(rounded)) {
        fmt::format_to(std::back_inserter(text), "{},", rounded);
    } else {
        text += "null,";
    }
}

std::string as_array(std::string items) {
    if (!items.empty()) items.pop_back();
    return "[" + items + "]";
}

std::string to_json(std::span<const float> values, int decimals) {
    std::string items;
    for (const float value : values) append(items, value, decimals);
    return as_array(std::move(items));
}

std::string to_json(const Image& image) {
    if (image.levels.empty() || !std::isfinite(image.left + image.right + image.high)) return "null";
    namespace base64 = boost::beast::detail::base64;
    std::string levels(base64::encoded_size(image.levels.size()), '=');
    base64::encode(levels.data(), image.levels.data(), image.levels.size());
    return fmt::format(R"({{"columns":{},"left":{},"right":{},"low":{},"high":{},"edges":{},"levels":"{}"}})",
                       image.columns, image.left, image.right, image.low, image.high, to_json(image.edges, 5), levels);
}

Json to_json(const Observation& observation) {
    const Header& header = observation.header;
    const Summary& summary = observation.summary;
    const Galactic galactic = observation.astrometry.galactic().value_or(Galactic{NAN, NAN, NAN});
    return {{"file", header.file},
            {"file_cell", path_cell(header.file)},
            {"source_name", header.source_name},
            {"telescope", header.telescope},
            {"ra_deg", header.ra_deg.value_or(NAN)},
            {"dec_deg", header.dec_deg.value_or(NAN)},
            {"gl_deg", galactic.longitude_deg},
            {"gb_deg", galactic.latitude_deg},
            {"dm_galaxy", galactic.dm},
            {"beam", header.beam},
            {"start_mjd", format_mjd(header.start)},
            {"tsamp", header.tsamp},
            {"channels", observation.channels},
            {"band", {observation.low_mhz, observation.high_mhz}},
            {"stretch", {observation.first_s, observation.end_s}},
            {"dm", {observation.dm_min, observation.dm_max}},
            {"threshold", observation.threshold},
            {"offset_s", observation.offset_s},
            {"background_s", summary.background.seconds},
            {"complete", observation.complete},
            {"seconds_read", summary.seconds_read},
            {"seconds_searched", summary.seconds_searched},
            {"bandwidth_mhz", summary.bandwidth_mhz},
            {"masked_share", summary.masked_share},
            {"accepted", summary.accepted},
            {"rejected", summary.rejected}};
}

void write_run(TextFile& out, const ShownRuns& runs) {
    const Json colours = {{"ink", ink},     {"muted", muted},           {"blank", blank},
                          {"shade", shade}, {"brightness", brightness}, {"categories", categories}};
    std::string observations;
    for (const Observation& observation : runs.observations) observations += inert(to_json(observation)) + ",";
    const Limits limits = runs.limits();
    Json sessions = Json::array();
    for (const Session& session : runs.sessions) sessions.push_back({session.first_s, session.end_s});
    const Json run = {{"version", version},
                      {"colours", colours},
                      {"main_families", runs.main_families()},
                      {"times", {limits.first_s, limits.end_s}},
                      {"time_title", runs.time_title()},
                      {"sessions", sessions},
                      {"session_ticks", runs.session_ticks()},
                      {"dms", {limits.dm_low, limits.dm_high}},
                      {"log_dm", limits.log_dm}};
    write_block(out, "run", inert(run));
    write_block(out, "observations", as_array(std::move(observations)));
}

/// An array for each column.
void write_rows(TextFile& out, const ShownRuns& runs) {
    std::vector<std::string> columns;
    const auto add = [&](std::string_view name, int decimals, const auto& value) {
        std::string items;
        for (const Row& row : runs.rows) append(items, static_cast<double>(value(row)), decimals);
        columns.push_back(fmt::format(R"("{}":{})", name, as_array(std::move(items))));
    };
    const auto add_field = [&](std::string_view name, int decimals, auto Candidate::* field) {
        add(name, decimals, [field](const Row& row) { return row.candidate.*field; });
    };
    const auto add_text = [&](std::string_view name, const auto& value) {
        Json items = Json::array();
        for (const Row& row : runs.rows) items.push_back(value(row));
        columns.push_back(fmt::format(R"("{}":{})", name, inert(items)));
    };
    add_field("id", 0, &Candidate::id);
    add_field("time_s", 9, &Candidate::time_s);
    add_field("snr", 3, &Candidate::snr);
    add_field("snr_boxcar", 2, &Candidate::snr_boxcar);
    add_field("dm", 5, &Candidate::dm);
    add_field("dm_error", 4, &Candidate::dm_error);
    add_field("width_s", 8, &Candidate::width_s);
    add_field("freq_low_mhz", 2, &Candidate::freq_low_mhz);
    add_field("freq_high_mhz", 2, &Candidate::freq_high_mhz);
    add_field("members", 0, &Candidate::members);
    // The rest of the evidence goes with the pictures, as it would double the size of a row.
    for (const auto& field : Features::fields()) {
        if (std::isnan(Features().*field.value) && field.value != &Features::score) continue;
        add(field.name, field.name.ends_with("_s") || field.value == &Features::score ? 6 : 2,
            [&](const Row& row) { return row.candidate.event > 0 ? row.candidate.features.*field.value : NAN; });
    }
    add_field("false_per_hour", 6, &Candidate::false_per_hour);
    add_field("false_is_limit", 0, &Candidate::false_is_limit);
    add_field("fetch", 4, &Candidate::fetch);
    add("known", 0, [](const Row& row) { return !row.identity.known.empty(); });
    add_text("label", [](const Row& row) { return row.candidate.label; });
    add("observation", 0, [](const Row& row) { return row.observation; });
    add("family", 0, [](const Row& row) { return row.member.family; });
    add("map_x", 2, [](const Row& row) { return row.member.map_x; });
    add("map_y", 2, [](const Row& row) { return row.member.map_y; });
    add_text("reason", [](const Row& row) { return row.candidate.reason; });
    add_text("source", [](const Row& row) { return row.identity.source(); });
    add_text("mjd", [&](const Row& row) {
        return format_mjd(runs.observations[row.observation].header.start, row.candidate.time_s);
    });
    add_text("mjd_bary", [&](const Row& row) {
        return mjd_cell(
            runs.observations[row.observation].astrometry.barycentric(row.candidate.time_s, row.candidate.dm));
    });
    write_block(out, "rows", fmt::format("{{{}}}", fmt::join(columns, ",")));
}

/// The best accepted rows; but the rejected keep some places, and a known source does not take all the others.
std::vector<std::size_t> pictured_rows(const ShownRuns& runs) {
    std::array<std::vector<std::size_t>, 3> kinds;  // new, known and rejected
    for (std::size_t i = 0; i < runs.rows.size(); ++i)
        kinds[runs.rows[i].accepted() ? (runs.rows[i].identity.known.empty() ? 0 : 1) : 2].push_back(i);
    std::size_t spare = most_pictured;
    for (const auto& kind : kinds) spare -= std::min(kind.size(), least_pictured);
    std::vector<std::size_t> rows;
    for (const auto& kind : kinds) {
        const std::size_t count = std::min(kind.size(), least_pictured + spare);
        spare -= count - std::min(kind.size(), least_pictured);
        std::ranges::copy(std::span(kind).first(count), std::back_inserter(rows));
    }
    return rows;
}

std::string evidence_json(const Features& features) {
    std::string items;
    for (const auto& field : Features::fields()) {
        if (!std::isnan(Features().*field.value)) continue;
        items += fmt::format(R"("{}":)", field.name);
        append(items, features.*field.value, 2);
    }
    items.back() = '}';
    return "{" + items;
}

void write_candidate_images(TextFile& out, const ShownRuns& runs) {
    const std::vector<std::size_t> rows = pictured_rows(runs);
    const std::vector<CandidateImages> all_images = candidate_images(runs, rows);
    std::vector<std::string> blocks(rows.size());
    tbb::parallel_for(std::size_t{0}, rows.size(), [&](std::size_t i) {
        const CandidateImages& images = all_images[i];
        if (images.spectrum.levels.empty()) return;
        blocks[i] = fmt::format(
            R"({{"spectrum":{},"profile":{},"dm_time":{},"recorded":{},"sweep_ms":{},"aside_ms":{:.4g},"evidence":{}}})",
            to_json(images.spectrum), to_json(images.profile, 2), to_json(images.dm_time), to_json(images.recorded),
            to_json(images.sweep_ms, 3), images.aside_ms, evidence_json(runs.rows[rows[i]].candidate.features));
    });
    for (std::size_t i = 0; i < rows.size(); ++i) {
        if (!blocks[i].empty()) write_block(out, fmt::format("images-{}", rows[i]), blocks[i]);
    }
}

/// Of the observations with the best candidates, and then of the first.
void write_band_images(TextFile& out, const ShownRuns& runs) {
    std::set<std::size_t> chosen;
    for (std::size_t i = 0; i < runs.rows.size() && chosen.size() < most_band_images; ++i)
        chosen.insert(runs.rows[i].observation);
    for (std::size_t i = 0; i < runs.observations.size() && chosen.size() < most_band_images; ++i) chosen.insert(i);
    for (const std::size_t index : chosen) {
        const BandImages band_images(runs.observations[index]);
        write_block(out, fmt::format("band-{}", index),
                    fmt::format(R"({{"mask":{},"freq_mhz":{},"level":{}}})", to_json(band_images.mask),
                                to_json(band_images.freq_mhz, 4), Json(band_images.level).dump()));
    }
}

void write_page(const ShownRuns& runs, TextFile& out) {
    std::string_view markup = assets::markup();
    const auto copy_until = [&](std::string_view mark) {
        const std::size_t place = markup.find(mark);
        out.write(markup.substr(0, place));
        markup.remove_prefix(place + mark.size());
    };
    copy_until("/* style */");
    out.write(assets::style());
    copy_until("<!-- data -->");
    write_run(out, runs);
    write_rows(out, runs);
    write_candidate_images(out, runs);
    write_band_images(out, runs);
    copy_until("/* plotly */");
    out.write(assets::plotly());
    copy_until("/* scripts */");
    for (const std::string_view script : {assets::model_script(), assets::charts_script(), assets::table_script(),
                                          assets::details_script(), assets::review_script()}) {
        out.write(script);
    }
    out.write(markup);
}

}  // namespace
}  // namespace hd::report

void hd::write_report(std::span<const std::filesystem::path> stores, const std::filesystem::path& page) {
    const report::ShownRuns runs(stores);
    TextFile out(page);
    within_threads(runs.first_settings, [&] { report::write_page(runs, out); });
    out.close();
}
