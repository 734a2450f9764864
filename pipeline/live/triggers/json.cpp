#include "pipeline/live/triggers/json.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "hd/settings.hpp"
#include "pipeline/results/astrometry/sky.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {
namespace {

using Json = nlohmann::ordered_json;

// File names and headers may hold bytes that are not UTF-8.
std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json number(float value) { return std::isfinite(value) ? Json(as_written(value)) : Json(); }

double unix_seconds() {
    using namespace std::chrono;
    return static_cast<double>(round<microseconds>(system_clock::now().time_since_epoch()).count()) / 1e6;
}

Json pulse_json(const Header& header, const Candidate& c) {
    const std::optional<std::int64_t> sample = sample_of(c, header);
    return {{"sample", sample ? Json(*sample) : Json()},
            {"time_s", std::round(c.time_s * 1e9) / 1e9},
            {"beam", header.beam},
            {"snr", number(c.snr)},
            {"snr_boxcar", number(c.snr_boxcar)},
            {"score", number(c.features.score)},
            {"dm", c.dm},
            {"dm_error", number(c.dm_error)},
            {"width_s", number(c.width_s)},
            {"freq_low_mhz", number(c.freq_low_mhz)},
            {"freq_high_mhz", number(c.freq_high_mhz)},
            {"members", c.members}};
}

/// The MJD has more digits than a double. It is that of the time as written, as in the tables.
std::string with_mjd(const Header& header, const Json& rest) {
    return fmt::format(R"({{"mjd":{},{})", format_mjd(header.start, rest.at("time_s").get<double>()),
                       text_of(rest).substr(1));
}

}  // namespace

std::string trigger_id(const Header& header, const Candidate& c) {
    return fmt::format("{:016x}", std::hash<std::string>{}(fmt::format("{} {} {} {}", header.file, header.beam,
                                                                       format_mjd(header.start, c.time_s), c.dm)));
}

std::string trigger_json(const Header& header, const Candidate& candidate, const TriggerMarks& marks,
                         std::int64_t withheld) {
    const bool has_position = pointing_of(header).has_value();
    Json json = pulse_json(header, candidate);
    json.update(Json{{"top_mhz", header.freq_mhz.empty() ? Json() : Json(std::ranges::max(header.freq_mhz))},
                     {"channels", header.channels()},
                     {"channel_mhz", header.channel_mhz},
                     {"tsamp", header.tsamp},
                     {"start_mjd", format_mjd(header.start)},
                     {"ra_deg", has_position ? Json(*header.ra_deg) : Json()},
                     {"dec_deg", has_position ? Json(*header.dec_deg) : Json()},
                     {"source_name", header.source_name},
                     {"file", header.file},
                     {"rehearsal", marks.rehearsal},
                     {"early", marks.early},
                     {"trigger_id", marks.id.empty() ? trigger_id(header, candidate) : marks.id},
                     {"withheld", withheld},
                     {"unix_s", unix_seconds()}});
    return with_mjd(header, json);
}

std::string verdict_json(const Header& header, const std::string& id, const Candidate* confirmed) {
    std::string candidate = "null";
    if (confirmed != nullptr) {
        Json json = pulse_json(header, *confirmed);
        json["id"] = confirmed->id;
        candidate = with_mjd(header, json);
    }
    return fmt::format(R"({{"verdict":"{}","trigger_id":"{}","candidate":{},"unix_s":{:.6f}}})",
                       confirmed != nullptr ? "confirmed" : "withdrawn", id, candidate, unix_seconds());
}

std::string undelivered_json(std::string_view trigger, std::string_view receiver, std::string_view reason) {
    return fmt::format(R"({{"receiver":{},"reason":{},"trigger":{}}})",
                       text_of(receiver.empty() ? Json() : Json(receiver)), text_of(reason), trigger);
}

}  // namespace hd
