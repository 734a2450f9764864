#include "pipeline/results/export/presto_info.hpp"
#include "pipeline/input/files/checks.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/export/selection.hpp"

namespace hd {
namespace {

/// "hh:mm:ss.ssss" or "dd:mm:ss.ssss".
std::string sexagesimal(double whole) {
    const std::int64_t ticks = std::llround(std::abs(whole) * 3600e4);
    return fmt::format("{}{:02}:{:02}:{:02}.{:04}", whole < 0 ? "-" : "", ticks / 36'000'000, ticks / 600'000 % 60,
                       ticks / 10'000 % 60, ticks % 10'000);
}

}  // namespace

std::string long_mjd(const Epoch& epoch, double seconds) { return format_mjd(epoch, seconds) + "00"; }

std::string presto_dm(double dm) {
    const std::string rounded = fmt::format("{:.2f}", dm);
    return input::to_number(rounded) == dm ? rounded : fmt::format("{:.10g}", dm);
}

std::string presto_info(const Header& header, const std::string& base, double dm, std::int64_t samples,
                        std::string_view note) {
    // PRESTO gives a barycentred epoch at infinite frequency.
    const double delay_s = header.barycentric ? dm * delay_per_dm(std::ranges::max(header.freq_mhz), HUGE_VAL) : 0;
    std::string text;
    const auto line = [&](std::string_view label, const auto& value) {
        text += fmt::format(" {:<39}=  {}\n", label, value);
    };
    const auto known = [](const std::string& name) { return name.empty() ? "Unknown" : one_line(name); };
    line("Data file name without suffix", one_line(base));
    line("Telescope used", known(header.telescope));
    line("Instrument used", "Unknown");
    line("Object being observed", known(header.source_name));
    line("J2000 Right Ascension (hh:mm:ss.ssss)", sexagesimal(header.ra_deg.value_or(0) / 15));
    line("J2000 Declination     (dd:mm:ss.ssss)", sexagesimal(header.dec_deg.value_or(0)));
    line("Data observed by", "Unknown");
    line("Epoch of observation (MJD)", long_mjd(header.start, -delay_s));
    line("Barycentered?           (1 yes, 0 no)", static_cast<int>(header.barycentric));
    line("Number of bins in the time series", samples);
    line("Width of each time series bin (sec)", header.tsamp);
    line("Any breaks in the data? (1 yes, 0 no)", 0);
    line("Type of observation (EM band)", "Radio");
    line("Beam diameter (arcsec)", 0);
    line("Dispersion measure (cm-3 pc)", presto_dm(dm));
    line("Central freq of low channel (MHz)", header.channels() > 0 ? std::ranges::min(header.freq_mhz) : 0);
    line("Total bandwidth (MHz)", header.channels() * header.channel_mhz);
    line("Number of channels", header.channels());
    line("Channel bandwidth (MHz)", header.channel_mhz);
    line("Data analyzed by", "hodr");
    text += fmt::format(" Any additional notes:\n    {}\n", note);
    if (header.summed_mhz > 0) text += fmt::format("    {}\n", input::summed_note(*header.summed_mhz));
    return text;
}

}  // namespace hd
