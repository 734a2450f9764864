#include "pipeline/analysis/completeness/results.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "hd/version.hpp"
#include "pipeline/analysis/completeness/estimates.hpp"
#include "pipeline/analysis/completeness/fluence.hpp"
#include "pipeline/analysis/completeness/picture.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/results/plot/figure.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::inject {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view injections_name = "injections.csv";
constexpr std::string_view bins_name = "completeness.csv";
constexpr std::string_view fluence_name = "fluence.csv";
constexpr std::string_view png_name = "completeness.png";
constexpr std::string_view pdf_name = "completeness.pdf";
constexpr std::string_view json_name = "completeness.json";
constexpr std::array names = {injections_name, bins_name, fluence_name, png_name, pdf_name, json_name};

/// In the order of Injection::Fate.
constexpr std::array<std::string_view, 4> fates = {"found", "rejected", "missed", "confused"};

void write_injections(const fs::path& path, const Completeness& completeness) {
    TextFile table(path);
    table.write("file,pass,time_s");
    for (const Property& property : properties) table.write(fmt::format(",{}", property.column));
    table.write(
        ",fate,reason,found_snr,found_time_s,found_dm,found_width_s,found_freq_low_mhz,found_freq_high_mhz,fluence_jy_"
        "ms\n");
    for (const auto& [observation, pass, pulse, fate, c, fluence] : completeness.injections) {
        std::string row =
            fmt::format("{},{},{:.9f}", path_cell(completeness.observations[observation].file), pass, pulse.time_s);
        for (const Property& property : properties) row += fmt::format(",{:.9g}", pulse.*property.value);
        row += fmt::format(",{},{}", fates.at(static_cast<std::size_t>(fate)), c.reason);
        const bool seen = fate == Injection::Fate::found || fate == Injection::Fate::rejected;
        row += seen ? fmt::format(",{:.3f},{:.9f},{:.5f},{:.6g},{:.4f},{:.4f}", c.snr, c.time_s, c.dm, c.width_s,
                                  c.freq_low_mhz, c.freq_high_mhz)
                    : ",,,,,,";
        table.write(row + "," + number_cell(fluence, 6) + "\n");
    }
    table.close();
}

std::string cells(const Estimate& estimate) {
    std::string text;
    for (const double value : {estimate.value, estimate.low, estimate.high})
        text += std::isnan(value) ? "," : fmt::format(",{:.4f}", value);
    return text;
}

std::string bins_table(const Completeness& completeness, double threshold) {
    std::string table =
        "property,low,high,injected,found,share,share_low,share_high,recovered,recovered_low,recovered_high\n";
    for (const Property& property : properties) {
        if (!property.varies_in(completeness.population)) continue;
        for (const Bin& bin : bins_of(property, completeness, threshold)) {
            table += fmt::format("{},{:.6g},{:.6g},{},{}{}{}\n", property.column, bin.range.low, bin.range.high,
                                 bin.all.injected, bin.all.found, cells(bin.all.share_found()),
                                 cells(bin.measured.recovered()));
        }
    }
    return table;
}

Json to_json(const Estimate& estimate) {
    return {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

std::string summary_text(const Completeness& completeness, const Settings& settings) {
    const Population& population = completeness.population;
    Json json = {{"version", version}, {"injected", completeness.injections.size()}};
    for (std::size_t i = 0; i < fates.size(); ++i)
        json[fates[i]] = std::ranges::count(completeness.injections, static_cast<Injection::Fate>(i), &Injection::fate);
    json["share_found"] = to_json(completeness.share_found);
    json["snr_50"] = to_json(completeness.snr_50);
    json["snr_90"] = to_json(completeness.snr_90);
    json["recovered"] = to_json(completeness.recovered);
    if (population.radiometer) {
        json["fluence_50"] = to_json(completeness.fluence_50);
        json["fluence_90"] = to_json(completeness.fluence_90);
        json["sefd_jy"] = population.radiometer->sefd_jy;
        json["npol"] = population.radiometer->polarisations;
    }
    json["population"] = {{"count", population.count}, {"seed", population.seed}, {"spacing_s", population.spacing_s}};
    for (const Property& property : properties) {
        if (const auto range = population.*property.range)
            json["population"][property.column] = {range->low, range->high};
    }
    json["settings"] = Json::parse(settings_json(settings));
    json["files"] = json["failed"] = Json::array();
    for (const Outcome& outcome : completeness.observations) {
        if (outcome.error.empty()) {
            json["files"].push_back(outcome.file);
        } else {
            json["failed"].push_back({{"file", outcome.file}, {"error", outcome.error}});
        }
    }
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

ResultFiles::ResultFiles(const Destination& destination) : folder_(destination, names) {}

void ResultFiles::commit(const Completeness& completeness, const Settings& settings) {
    write_injections(folder_.draft(injections_name), completeness);
    write_file(folder_.draft(bins_name), bins_table(completeness, settings.threshold));
    const std::vector<FluenceShare> curve = fluence_curve(completeness);
    std::string rows;
    for (const auto& [fluence, share] : curve) rows += fmt::format("{:.6g}{}\n", fluence, cells(share));
    if (!rows.empty()) write_file(folder_.draft(fluence_name), "fluence_jy_ms,share,share_low,share_high\n" + rows);
    if (plot::can_draw()) {
        for (const std::string_view name : {png_name, pdf_name})
            draw_picture(completeness, curve, settings.threshold, folder_.draft(name));
    } else {
        spdlog::warn("This hodr was built without cairo, so there are tables but no plots.");
    }
    write_file(folder_.draft(json_name), summary_text(completeness, settings));
    folder_.commit();
}

}  // namespace hd::inject
