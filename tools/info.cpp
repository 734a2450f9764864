#include <spdlog/fmt/chrono.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "pipeline/base/time/utc.hpp"
#include "tools/command.hpp"
#include "tools/observations.hpp"

namespace hd::cli {
namespace {

// Empty for a date that no recording has.
std::string calendar_date(const Epoch& epoch) {
    if (epoch.mjd < unix_mjd || epoch.mjd > 100000) return "";
    return fmt::format(" ({:%F %T} UTC)", std::chrono::round<std::chrono::seconds>(instant_of(epoch)));
}

const char* kind_name(SampleKind kind) {
    if (kind == SampleKind::floating) return "floating point";
    return kind == SampleKind::signed_integer ? "signed" : "unsigned";
}

void print(const Source& source) {
    const Header& header = source.header();
    const Packing& packing = source.packing();
    const auto line = [](const char* name, const std::string& value) {
        if (!value.empty()) fmt::print("{:<14}{}\n", name, value);
    };
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    line("file", header.file);
    line("format", header.format);
    line("source", header.source_name);
    line("telescope", header.telescope);
    if (header.ra_deg && header.dec_deg)
        line("position", fmt::format("RA {:.5f}, Dec {:+.5f} deg", *header.ra_deg, *header.dec_deg));
    line("beam", fmt::to_string(header.beam));
    line("start", "MJD " + format_mjd(header.start) + calendar_date(header.start));
    line("length", fmt::format("{:.6g} s, {} spectra", header.seconds(), header.samples));
    line("sample time", fmt::format("{:.10g} ms", 1e3 * header.tsamp));
    if (header.summed_mhz) {
        line("time series", fmt::format("at {:.10g} MHz, summed over {}", high,
                                        header.summed_mhz > 0 ? fmt::format("{:.10g} MHz", *header.summed_mhz)
                                                              : "a band that it does not state"));
    } else {
        line("channels", fmt::format("{} of {:.10g} MHz, centred from {:.10g} to {:.10g} MHz", header.channels(),
                                     header.channel_mhz, header.freq_mhz.front(), header.freq_mhz.back()));
    }
    line(
        "values",
        fmt::format("{}-bit {}{}", packing.bits, kind_name(packing.kind),
                    packing.row_samples > 0 ? fmt::format(", scaled in rows of {} spectra", packing.row_samples) : ""));
    line("intensity", packing.summed > 1 ? "the sum of two polarisations" : "one product");
    if (header.removed_dm != 0) line("removed DM", fmt::format("{:.10g}, between the channels", header.removed_dm));
    if (header.coherent_dm != 0) line("coherent DM", fmt::format("{:.10g}, within each channel", header.coherent_dm));
    line("sweep", fmt::format("{:.4g} s at DM 1000", 1000 * delay_per_dm(low, high)));
}

int info(const Arguments& arguments) { return for_each_observation(arguments, arguments.settings(), print); }

Command info_command() {
    std::vector<Option> options;
    for (const char* name : {"signedness", "bit_order", "intensity", "join"})
        options.push_back(setting_option(find_setting(name)));
    options.push_back({"no-join", "", "show each file by itself"});
    return {.name = "info",
            .usage = "FILE... [options]",
            .summary = "show what is in a file",
            .options = options,
            .run = info};
}

const Listed info_listed(100, info_command);

}  // namespace
}  // namespace hd::cli
