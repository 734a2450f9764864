#include "pipeline/results/tables/tables.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "pipeline/search/score/background.hpp"

namespace hd {
namespace {

// A spreadsheet runs a cell that begins like a formula, quoted or not.
std::string in_quotes(std::string_view text, std::string_view disarm) {
    std::string cell = "\"";
    if (text.find_first_of("=+-@ \t\r\n") == 0) cell += disarm;
    for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
}

}  // namespace

std::string path_cell(std::string_view path) { return in_quotes(path, "./"); }

std::string text_cell(std::string_view text) { return text.empty() ? "" : in_quotes(text, "'"); }

std::string number_cell(double value, int digits) {
    return std::isfinite(value) ? fmt::format("{:.{}g}", value, digits) : "";
}

std::string mjd_cell(const std::optional<Epoch>& epoch) { return epoch ? format_mjd(*epoch) : ""; }

std::string candidate_columns() {
    std::string columns =
        "id,snr,snr_boxcar,time_s,mjd,sample,dm,dm_error,width_s,freq_low_mhz,freq_high_mhz,members,beam,file,measured";
    for (const auto& field : Features::fields()) columns.append(",").append(field.name);
    return columns + ",known,repeater,mjd_bary,gl_deg,gb_deg,dm_galaxy,false_per_hour,false_is_limit,label,fetch";
}

std::string label_cells(const Candidate& candidate) {
    return text_cell(candidate.label) + "," + number_cell(candidate.fetch, 6);
}

std::string candidate_row(const Candidate& candidate, const Header& header, const Astrometry& astrometry,
                          const Identity& identity) {
    const Candidate& c = candidate;
    const double time_s = as_printed(c.time_s);
    const auto sample = sample_of(c, header);
    std::string row = fmt::format("{},{:.3f},{:.3f},{:.9f},{},{},{:.5f},{:.4g},{:.6g},{:.4f},{:.4f},{},{},{},{:d}",
                                  c.id, c.snr, c.snr_boxcar, time_s, format_mjd(header.start, time_s),
                                  sample ? std::to_string(*sample) : "", c.dm, c.dm_error, c.width_s, c.freq_low_mhz,
                                  c.freq_high_mhz, c.members, header.beam, path_cell(header.file), c.event > 0);
    for (const auto& field : Features::fields())
        row += "," + number_cell(c.features.*field.value, field.value == &Features::score ? 6 : 4);
    row += fmt::format(",{},{},{},", text_cell(identity.known),
                       identity.repeater > 0 ? std::to_string(identity.repeater) : "",
                       mjd_cell(astrometry.barycentric(time_s, c.dm)));
    const auto& place = astrometry.galactic();
    row += place ? fmt::format("{:.5f},{:.5f},{:.1f}", place->longitude_deg, place->latitude_deg, place->dm) : ",,";
    const char* is_limit = std::isnan(c.false_per_hour) ? "" : c.false_is_limit ? "1" : "0";
    return row + fmt::format(",{},{},{}", number_cell(c.false_per_hour, 4), is_limit, label_cells(c));
}

Tables::Tables(const ResultFolder& folder, const Header& header, const Settings& settings)
    : header_(header),
      astrometry_(header, settings),
      known_(header, settings),
      accepted_(folder.draft(candidates_name)),
      rejected_(folder.draft(rejected_name)),
      masks_(folder.draft(masks_name)) {
    linker_.begin(header, settings.source_radius);
    accepted_.write(candidate_columns() + "\n");
    rejected_.write(candidate_columns() + ",reason\n");
    masks_.write("start_s,end_s,first_sample,last_sample,first_channel,last_channel,freq_low_mhz,freq_high_mhz\n");
}

void Tables::candidate(const Candidate& candidate) {
    const std::string known = known_.name(candidate);
    linker_.add(candidate, known);
    if (candidate.reason.empty()) {
        waiting_.emplace_back(candidate).cutout = {};
    } else {
        rejected_.write(candidate_row(candidate, header_, astrometry_, {.known = known}) + "," + candidate.reason +
                        "\n");
    }
}

void Tables::masked(std::span<const MaskedRegion> regions) {
    for (const MaskedRegion& region : regions) {
        const std::int64_t first = std::max<std::int64_t>(region.first_sample, 0);
        const std::int64_t end = std::min(region.end_sample, header_.samples);
        const int first_channel = std::max(region.first_channel, 0);
        const int end_channel = std::min(region.end_channel, header_.channels());
        if (first >= end || first_channel >= end_channel) continue;
        const auto [low, high] =
            std::minmax_element(header_.freq_mhz.begin() + first_channel, header_.freq_mhz.begin() + end_channel);
        masks_.write(fmt::format("{:.6f},{:.6f},{},{},{},{},{:.4f},{:.4f}\n",
                                 static_cast<double>(first) * header_.tsamp, static_cast<double>(end) * header_.tsamp,
                                 first, end - 1, first_channel, end_channel - 1, *low - header_.channel_mhz / 2,
                                 *high + header_.channel_mhz / 2));
    }
}

void Tables::close(const Background& background) {
    FalseAlarms false_alarms;
    false_alarms.add(background);
    for (Candidate& candidate : waiting_) false_alarms.rate(candidate);
    identities_ = std::move(linker_.identify().front());
    for (const Candidate& candidate : std::exchange(waiting_, {}))
        accepted_.write(candidate_row(candidate, header_, astrometry_, identity_of(identities_, candidate.id)) + "\n");
    accepted_.close();
    rejected_.close();
    masks_.close();
}

}  // namespace hd
