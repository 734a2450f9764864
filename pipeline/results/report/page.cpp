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
#include "pipeline/results/report/conditions.hpp"
#include "pipeline/results/report/palette.hpp"
#include "pipeline/results/report/portrait.hpp"
#include "pipeline/results/tables/tables.hpp"
#include "pipeline/results/tables/threads.hpp"

namespace hd::report {
namespace {

using Json = nlohmann::json;

/// With Digest::usual_rows, these keep a page under 50 MB.
constexpr std::size_t most_portraits = 1000;
constexpr std::size_t least_rejected_portraits = 200;
constexpr std::size_t most_conditions = 64;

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
    const double scale = std::pow(10, decimals);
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
    return {{"file", header.file},
            {"file_cell", path_cell(header.file)},
            {"source_name", header.source_name},
            {"telescope", header.telescope},
            {"ra_deg", header.ra_deg.value_or(NAN)},
            {"dec_deg", header.dec_deg.value_or(NAN)},
            {"beam", header.beam},
            {"start_mjd", format_mjd(header.start)},
            {"tsamp", header.tsamp},
            {"channels", observation.channels},
            {"band", {observation.low_mhz, observation.high_mhz}},
            {"stretch", {observation.first_s, observation.end_s}},
            {"dm", {observation.dm_min, observation.dm_max}},
            {"threshold", observation.threshold},
            {"complete", observation.complete},
            {"seconds_read", summary.seconds_read},
            {"seconds_searched", summary.seconds_searched},
            {"bandwidth_mhz", summary.bandwidth_mhz},
            {"masked_share", summary.masked_share},
            {"accepted", summary.accepted},
            {"rejected", summary.rejected}};
}

void write_run(TextFile& out, const Digest& digest) {
    const Json colours = {{"ink", ink},     {"muted", muted},           {"blank", blank},
                          {"shade", shade}, {"brightness", brightness}, {"categories", categories}};
    std::string observations;
    for (const Observation& observation : digest.observations) observations += inert(to_json(observation)) + ",";
    const Limits limits = digest.limits();
    const Json run = {{"version", version},
                      {"colours", colours},
                      {"main_families", digest.main_families()},
                      {"times", {limits.first_s, limits.end_s}},
                      {"dms", {limits.dm_low, limits.dm_high}},
                      {"log_dm", limits.log_dm}};
    write_block(out, "run", inert(run));
    write_block(out, "observations", as_array(std::move(observations)));
}

/// An array for each column.
void write_rows(TextFile& out, const Digest& digest) {
    std::vector<std::string> columns;
    const auto add = [&](std::string_view name, int decimals, const auto& value) {
        std::string items;
        for (const Row& row : digest.rows) append(items, static_cast<double>(value(row)), decimals);
        columns.push_back(fmt::format(R"("{}":{})", name, as_array(std::move(items))));
    };
    const auto add_field = [&](std::string_view name, int decimals, auto Candidate::* field) {
        add(name, decimals, [field](const Row& row) { return row.candidate.*field; });
    };
    const auto add_text = [&](std::string_view name, const auto& value) {
        Json items = Json::array();
        for (const Row& row : digest.rows) items.push_back(value(row));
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
    for (const auto& field : Features::fields()) {
        add(field.name, field.name.ends_with("_s") ? 6 : 2,
            [&](const Row& row) { return row.candidate.event > 0 ? row.candidate.features.*field.value : NAN; });
    }
    add("observation", 0, [](const Row& row) { return row.observation; });
    add("family", 0, [](const Row& row) { return row.kinship.family; });
    add("map_x", 2, [](const Row& row) { return row.kinship.map_x; });
    add("map_y", 2, [](const Row& row) { return row.kinship.map_y; });
    add_text("reason", [](const Row& row) { return row.candidate.reason; });
    add_text("source", [](const Row& row) { return row.source(); });
    add_text("mjd", [&](const Row& row) {
        return format_mjd(digest.observations[row.observation].header.start, row.candidate.time_s);
    });
    write_block(out, "rows", fmt::format("{{{}}}", fmt::join(columns, ",")));
}

void write_portraits(TextFile& out, const Digest& digest) {
    std::vector<std::size_t> rejected = digest.best(false, most_portraits);
    std::vector<std::size_t> rows =
        digest.best(true, most_portraits - std::min(rejected.size(), least_rejected_portraits));
    rejected.resize(std::min(rejected.size(), most_portraits - rows.size()));
    rows.insert(rows.end(), rejected.begin(), rejected.end());
    const std::vector<Portrait> portraits = portray(digest, rows);
    std::vector<std::string> blocks(rows.size());
    tbb::parallel_for(std::size_t{0}, rows.size(), [&](std::size_t i) {
        const Portrait& portrait = portraits[i];
        if (portrait.spectrum.levels.empty()) return;
        blocks[i] = fmt::format(R"({{"spectrum":{},"profile":{},"dm_time":{}}})", to_json(portrait.spectrum),
                                to_json(portrait.profile, 2), to_json(portrait.dm_time));
    });
    for (std::size_t i = 0; i < rows.size(); ++i) {
        if (!blocks[i].empty()) write_block(out, fmt::format("portrait-{}", rows[i]), blocks[i]);
    }
}

/// Of the observations with the best candidates, and then of the first.
void write_conditions(TextFile& out, const Digest& digest) {
    std::set<std::size_t> chosen;
    for (std::size_t i = 0; i < digest.rows.size() && chosen.size() < most_conditions; ++i)
        chosen.insert(digest.rows[i].observation);
    for (std::size_t i = 0; i < digest.observations.size() && chosen.size() < most_conditions; ++i) chosen.insert(i);
    for (const std::size_t index : chosen) {
        const Conditions conditions(digest.observations[index]);
        write_block(out, fmt::format("conditions-{}", index),
                    fmt::format(R"({{"mask":{},"freq_mhz":{},"level":{}}})", to_json(conditions.mask),
                                to_json(conditions.freq_mhz, 4), Json(conditions.level).dump()));
    }
}

void write_page(const Digest& digest, TextFile& out) {
    std::string_view markup = assets::markup();
    const auto copy_until = [&](std::string_view mark) {
        const std::size_t place = markup.find(mark);
        out.write(markup.substr(0, place));
        markup.remove_prefix(place + mark.size());
    };
    copy_until("/* style */");
    out.write(assets::style());
    copy_until("<!-- data -->");
    write_run(out, digest);
    write_rows(out, digest);
    write_portraits(out, digest);
    write_conditions(out, digest);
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
    const report::Digest digest(stores);
    TextFile out(page);
    within_threads(digest.first_settings, [&] { report::write_page(digest, out); });
    out.close();
}
