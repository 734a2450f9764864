#include "pipeline/analysis/bursts/burst_tables.hpp"

#include <spdlog/spdlog.h>

#include <cmath>

#include "pipeline/base/text/text.hpp"

namespace hd::bursts {
namespace {

std::string error_cell(double error) { return "," + number_cell(error, 4); }

std::string value_cells(const Fitted& fitted, int digits = 6) {
    return "," + number_cell(fitted.value, digits) + error_cell(fitted.error);
}

std::string time_cells(const Fitted& time_s) {
    return fmt::format(",{:.9f}{}", time_s.value, error_cell(time_s.error));
}

/// Timing programs split a line at blanks, and take a word that begins with a hyphen for a flag.
std::string flag_value(std::string text) {
    std::ranges::replace_if(text, [](char c) { return c <= ' ' || c > '~'; }, '_');
    return text.empty() || text.starts_with('-') ? "_" + text : text;
}

/// At the telescope if timing programs know it, so that they make every correction; else at the barycentre.
std::optional<std::string> arrival_words(const FittedComponent& c, const Header& header, const Astrometry& astrometry,
                                         const std::optional<Epoch>& barycentric) {
    if (!header.barycentric && astrometry.site() && !astrometry.site()->timing_name.empty()) {
        const Epoch utc = utc_after(header.start, c.arrival_s.value);
        const double late_s = header.removed_dm * delay_per_dm(c.arrival_mhz, std::ranges::max(header.freq_mhz));
        return fmt::format("{:.6f} {} {:.3f} {}", c.arrival_mhz, format_mjd(utc, late_s), 1e6 * c.arrival_s.error,
                           astrometry.site()->timing_name);
    }
    if (!barycentric) return {};
    return fmt::format("0 {} {:.3f} @", format_mjd(*barycentric), 1e6 * c.infinite_error_s);
}

}  // namespace

void BurstTables::add(std::span<const FittedBurst> bursts, const Header& header, const Astrometry& astrometry,
                      std::span<const Identity> identities) {
    for (const FittedBurst& burst : bursts) {
        const std::string key = fmt::format("{},{}", path_cell(header.file), burst.id);
        const std::string source = identity_of(identities, burst.id).source();
        const auto barycentric = [&](const FittedComponent& c) {
            return astrometry.barycentric(
                c.time_s.value, std::isnan(burst.dm_structure.value) ? header.removed_dm : burst.dm_structure.value);
        };
        const auto barycentric_cells = [&](const FittedComponent& c) {
            return "," + mjd_cell(barycentric(c)) +
                   error_cell(barycentric(c) ? c.infinite_error_s / seconds_per_day : NAN);
        };
        std::string times = ",,,,,,";
        if (!burst.components.empty()) {
            const FittedComponent& brightest = *std::ranges::max_element(burst.components, {}, &FittedComponent::snr);
            times = time_cells(brightest.time_s) + "," + format_mjd(header.start, brightest.time_s.value) +
                    error_cell(brightest.time_s.error / seconds_per_day) + barycentric_cells(brightest);
            const auto words = arrival_words(brightest, header, astrometry, barycentric(brightest));
            ++count_;
            undated_ += !words;
            if (words) {
                arrivals_ += fmt::format("burst{} {} -file {} -id {} -snr {:.1f}{}\n", count_, *words,
                                         flag_value(std::filesystem::path(header.file).filename().string()), burst.id,
                                         burst.snr, source.empty() ? "" : " -source " + flag_value(source));
            }
        }
        bursts_ += fmt::format("{},{},{},{}{}", key, text_cell(source), burst.components.size(),
                               number_cell(burst.snr, 5), times) +
                   value_cells(burst.dm_structure, 9) + value_cells(burst.scatter_s) +
                   value_cells(burst.drift_mhz_per_ms) + value_cells(burst.duration_s) +
                   value_cells(burst.fluence_jy_ms) + value_cells(burst.peak_jy) + "," +
                   number_cell(burst.saturated_share, 3) + "\n";
        for (std::size_t i = 0; i < burst.components.size(); ++i) {
            const FittedComponent& c = burst.components[i];
            components_ += fmt::format("{},{},{}", key, i + 1, number_cell(c.snr, 5)) + time_cells(c.time_s) +
                           barycentric_cells(c) + value_cells(c.fwhm_s) + value_cells(c.centre_mhz, 8) +
                           value_cells(c.band_mhz) + value_cells(c.fluence_jy_ms) + "\n";
        }
    }
}

void BurstTables::close() const {
    const auto columns = [](std::string plain, std::string_view fitted) {
        for (const std::string_view name : input::words(fitted)) plain += fmt::format(",{0},{0}_error", name);
        return plain;
    };
    write_file(folder_.draft(components_name),
               columns("file,id,component,snr", "time_s mjd_bary fwhm_s centre_mhz band_mhz fluence_jy_ms") + "\n" +
                   components_);
    write_file(folder_.draft(bursts_name),
               columns("file,id,source,components,snr",
                       "time_s mjd mjd_bary dm_structure scatter_s drift_mhz_per_ms duration_s fluence_jy_ms peak_jy") +
                   ",saturated_share\n" + bursts_);
    if (!arrivals_.empty()) write_file(folder_.draft(arrivals_name), "FORMAT 1\n" + arrivals_);
    if (undated_ > 0) {
        spdlog::info(
            "{} of {} bursts are not in {}, which needs the site (--telescope) and, for a site that timing programs do "
            "not know, the position.",
            undated_, count_, arrivals_name);
    }
}

}  // namespace hd::bursts
