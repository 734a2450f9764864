#include "pipeline/results/tables/summary.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

// File names and headers may hold bytes that are not UTF-8.
std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

// Not an object if the file is missing or damaged.
Json read_summary(const fs::path& folder) { return Json::parse(std::ifstream(folder / summary_name), nullptr, false); }

Json version_and(const Settings& settings) {
    Json values;
    for (const Setting& setting : all_settings()) {
        std::visit([&](auto member) { values[std::string(setting.name)] = settings.*member; }, setting.member);
    }
    return {{"version", version}, {"settings", values}};
}

Json to_json(const std::vector<InputFile>& inputs) {
    Json json;
    for (const auto& [path, bytes, modified] : inputs)
        json.push_back({{"path", path}, {"bytes", bytes}, {"modified", modified}});
    return json;
}

Json to_json(const Header& header) {
    const auto angle = [](const std::optional<double>& degrees) { return degrees ? Json(*degrees) : Json(); };
    Json json = {{"file", header.file},
                 {"format", header.format},
                 {"source_name", header.source_name},
                 {"telescope", header.telescope},
                 {"ra_deg", angle(header.ra_deg)},
                 {"dec_deg", angle(header.dec_deg)},
                 {"beam", header.beam},
                 {"start_mjd", format_mjd(header.start)},
                 {"tsamp", header.tsamp},
                 {"samples", header.samples},
                 {"channels", header.channels()},
                 {"channel_mhz", header.channel_mhz},
                 {"removed_dm", header.removed_dm},
                 {"coherent_dm", header.coherent_dm},
                 {"barycentric", header.barycentric}};
    if (header.freq_mhz.empty()) return json;
    json["first_channel_mhz"] = header.freq_mhz.front();
    json["lowest_channel_mhz"] = std::ranges::min(header.freq_mhz);
    json["highest_channel_mhz"] = std::ranges::max(header.freq_mhz);
    return json;
}

std::string line_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string settings_difference(Json& stored, const Settings& settings) {
    if (!stored.is_object() || !stored["settings"].is_object()) return "that are incomplete or not hodr's";
    Json wanted = version_and(settings);
    if (stored["version"] != wanted["version"]) return "of version " + line_of(stored["version"]);
    for (const Setting& setting : all_settings()) {
        const std::string name(setting.name);
        const std::string then = line_of(stored["settings"][name]);
        const std::string now = line_of(wanted["settings"][name]);
        if (setting.scope != Setting::Scope::machine && then != now)
            return fmt::format("made with {} = {}, not {}", name, then, now);
    }
    return {};
}

}  // namespace

std::vector<InputFile> inputs_of(const Settings& settings, std::span<const fs::path> files) {
    std::vector<InputFile> inputs;
    const auto add = [&](const fs::path& path) {
        const DataFile file = DataFile::at(path);
        inputs.push_back({path.string(), file.bytes, static_cast<double>(file.modified_ns) / 1e9});
    };
    std::ranges::for_each(files, add);
    for (const std::string& item : settings.mask) add(mask_path(item));
    std::ranges::for_each(settings.catalogue, add);
    if (!settings.weights.empty()) add(settings.weights);
    return inputs;
}

void record_failure(Outcome& outcome, const Error& error) {
    outcome.error = error.what();
    const bool named = outcome.error.find(outcome.file) != std::string::npos;
    spdlog::error("{}{}", named ? "" : outcome.file + ": ", outcome.error);
}

std::string settings_json(const Settings& settings) { return text_of(version_and(settings)["settings"]); }

std::string summary_json(const Provenance& provenance, const Header& header, const Summary& summary) {
    Json json = version_and(provenance.settings);
    if (!provenance.inputs.empty()) json["inputs"] = to_json(provenance.inputs);
    json["header"] = to_json(header);
    json["device"] = summary.device;
    json["seconds_read"] = summary.seconds_read;
    json["seconds_searched"] = summary.seconds_searched;
    json["bandwidth_mhz"] = summary.bandwidth_mhz;
    json["masked_share"] = summary.masked_share;
    json["hits"] = summary.hits;
    json["groups"] = summary.groups;
    json["accepted"] = summary.accepted;
    json["rejected"] = summary.rejected;
    if (const Background& background = summary.background; background.seconds > 0) {
        json["background"] = {{"seconds", background.seconds},
                              {"accepted", std::ranges::count(background.candidates, "", &Candidate::reason)}};
    }
    json["wall_s"] = summary.wall_s;
    json["stage_s"] = Json::object();
    for (const auto& [stage, seconds] : summary.stage_s) json["stage_s"][stage] = seconds;
    return text_of(json);
}

std::string batch_json(const fs::path& folder, std::span<const Outcome> outcomes) {
    Json totals = {{"seconds_read", 0.0}, {"seconds_searched", 0.0}, {"accepted", 0}, {"rejected", 0}, {"wall_s", 0.0}};
    Json json = {{"version", version}};
    Json searched = Json::array();
    Json failed = Json::array();
    for (const Outcome& outcome : outcomes) {
        if (!outcome.error.empty()) {
            failed.push_back({{"file", outcome.file}, {"error", outcome.error}});
            continue;
        }
        Json own = read_summary(folder / outcome.folder);
        Json entry = {{"file", outcome.file}, {"folder", outcome.folder}};
        for (const auto& [key, total] : totals.items()) {
            if (!own.is_object() || !own[key].is_number()) {
                throw OutputError((folder / outcome.folder / summary_name).string() +
                                  " is damaged. Search again with --overwrite.");
            }
            entry[key] = own[key];
            total = total.is_number_float() ? Json(total.get<double>() + own[key].get<double>())
                                            : Json(total.get<std::int64_t>() + own[key].get<std::int64_t>());
        }
        if (searched.empty()) json["settings"] = own["settings"];
        entry["bandwidth_mhz"] = own["bandwidth_mhz"];
        searched.push_back(std::move(entry));
    }
    json.update(totals);
    json["observations"] = std::move(searched);
    json["failed"] = std::move(failed);
    return text_of(json);
}

void add_costs(const fs::path& folder, Summary& summary) {
    const Json own = read_summary(folder);
    if (summary.device.empty()) summary.device = own.at("device");
    summary.wall_s += own.at("wall_s").get<double>();
    for (const auto& [name, seconds] : own.at("stage_s").items()) {
        auto stage = std::ranges::find(summary.stage_s, name, [](const auto& timed) { return timed.first; });
        if (stage == summary.stage_s.end()) stage = summary.stage_s.emplace(stage, name, 0);
        stage->second += seconds.get<double>();
    }
}

std::optional<std::vector<fs::path>> batch_folders(const fs::path& folder) {
    Json summary = read_summary(folder);
    if (!summary.is_object() || !summary["observations"].is_array()) return {};
    std::vector<fs::path> folders;
    for (Json& entry : summary["observations"]) {
        if (!entry.is_object() || !entry["folder"].is_string()) return {};
        folders.push_back(folder / entry["folder"].get<std::string>());
        if (!has_results(folders.back())) return {};  // removed, or a name that JSON cannot hold
    }
    return folders;
}

std::string difference(const fs::path& folder, const Provenance& provenance) {
    Json stored = read_summary(folder);
    if (std::string why = settings_difference(stored, provenance.settings); !why.empty()) return why;
    Json& then = stored["inputs"];
    Json now = to_json(provenance.inputs);
    if (!then.is_array() || then.size() != now.size()) return "of other files";
    for (std::size_t i = 0; i < now.size(); ++i) {
        if (!then[i].is_object()) return "of other files";
        const std::string path = line_of(then[i]["path"]);
        if (path != line_of(now[i]["path"])) return "of " + path;
        if (line_of(then[i]) != line_of(now[i])) return "from before " + path + " changed";
    }
    return {};
}

std::string loss_by_replacing(const fs::path& folder, const Provenance& provenance) {
    Json stored = read_summary(folder);
    if (std::string why = settings_difference(stored, provenance.settings); !why.empty()) return why;
    std::map<std::string, std::string> inputs;  // by path
    for (Json& input : to_json(provenance.inputs)) inputs[line_of(input["path"])] = line_of(input);
    // A table of several observations names each one's first file. Their own folders say whether they have changed.
    const bool is_table = stored["observations"].is_array();
    Json& entries = stored[is_table ? "observations" : "inputs"];
    if (!entries.is_array()) return "of other files";
    for (Json& entry : entries) {
        const std::string file = entry.is_object() ? line_of(entry[is_table ? "file" : "path"]) : "a file";
        const auto now = inputs.find(file);
        if (now == inputs.end()) return "of " + file + ", which is not among these files";
        if (!is_table && now->second != line_of(entry)) return "from before " + file + " changed";
    }
    return {};
}

}  // namespace hd
