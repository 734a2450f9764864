#include "tools/heimdall_flags.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "hd/device.hpp"
#include "hd/error.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::cli {
namespace {

struct HeimdallFlag {
    enum Kind : std::uint8_t { text, real, whole };

    std::string_view name;
    std::string_view values;  ///< a word for each
    std::string_view help;    ///< what it does here, or why it is idle
    Kind kind = real;
    double min = -HUGE_VAL, max = HUGE_VAL;
    bool idle = false;
};

constexpr HeimdallFlag idle(std::string_view name, std::string_view values, std::string_view reason) {
    return {.name = name, .values = values, .help = reason, .idle = true};
}

constexpr std::string_view own_resolution = "hodr matches the time resolution to each width and DM";
constexpr std::string_view as_in_heimdall = "it has none in Heimdall either";

constexpr auto flags = std::to_array<HeimdallFlag>({
    {"f", "FILE", "search a SIGPROC, PSRFITS or DADA file", HeimdallFlag::text},
    {"k", "KEY", "search one observation from a PSRDADA ring", HeimdallFlag::text},
    {"output_dir", "DIR", "where the .cand files go (default: .)", HeimdallFlag::text},
    {"coincidencer", "HOST:PORT", "send the candidates there, and write no .cand files", HeimdallFlag::text},
    {"nsamps_gulp", "N", "spectra for each .cand file or message (default: 262144)", HeimdallFlag::whole, 1, 1e12},
    {"beam", "N", "the beam's number, from 1 (default: the header's)", HeimdallFlag::whole, 0, 1e6},
    {"dm", "MIN MAX", "DMs searched (default: 0 1000)", HeimdallFlag::real, 0, 1e5},
    {"detect_thresh", "S/N", "lowest S/N of a candidate (default: 6)", HeimdallFlag::real, 3, 1e6},
    {"boxcar_max", "N", "widest pulse searched, in samples (default: 4096)", HeimdallFlag::whole, 1, 1e9},
    {"zap_chans", "A B", "leave out channels A to B, from 0; may be repeated", HeimdallFlag::whole, 0, 2e9},
    {"rfi_no_narrow", "", "with -rfi_no_broad, do not clean"},
    {"rfi_no_broad", "", "with -rfi_no_narrow, do not clean"},
    {"cand_sep_time", "N", "scales how far apart in time grouped hits may be (default: 3)", HeimdallFlag::real, 0},
    {"cand_sep_filter", "N", "the same in width (default: 3)", HeimdallFlag::real, 0},
    {"cand_sep_dm_trial", "N", "the same in DM (default: 200)", HeimdallFlag::real, 0},
    {"dm_tol", "X", "only numbers the DM trials of the .cand rows (default: 1.25)", HeimdallFlag::real, 1, 1e3},
    {"dm_pulse_width", "US", "likewise (default: 40)", HeimdallFlag::real, 0, 1e9},
    {"fswap", "", "take the last channel for the highest"},
    {"gpu_id", "N", "the GPU; where there is none, the CPU searches (default: 0)", HeimdallFlag::whole, 0, 1e4},
    {"ncpus", "N", "CPU threads (default: all)", HeimdallFlag::whole, 0, 4096},
    {"v", "", "log the settings and the totals"},
    {"V", "", "also log each block"},
    {"g", "", "as -V"},
    {"G", "", "as -V"},
    {"h", "", "print this help"},
    idle("yield_cpu", "", "hodr chooses how to wait for the GPU"),
    idle("dm_nbits", "N", "the dedispersed data are never stored"),
    idle("no_scrunching", "", own_resolution),
    idle("scrunch_tol", "X", own_resolution),
    idle("min_tscrunch_width", "N", own_resolution),
    idle("baseline_length", "S", "the baseline follows from the widest pulse searched"),
    idle("rfi_tol", "X", "the cleaning sets its own thresholds"),
    idle("boxcar_renorm", "", "the noise is always measured at each width"),
    idle("max_giant_rate", "X", "a storm is thinned out, and no DM is skipped"),
    idle("rfi_min_beams", "N", as_in_heimdall),
    idle("beam_count", "N", as_in_heimdall),
    idle("cand_rfi_dm_cut", "X", as_in_heimdall),
});

constexpr double usual_threshold = 6;
constexpr double usual_boxcar_max = 4096;

std::string option_name(std::string_view flag) { return fmt::format("heimdall-{}", flag); }

void check_value(const HeimdallFlag& flag, const std::string& word, const std::string& text) {
    if (text.empty()) throw ConfigError(fmt::format("{} is given an empty value. Give it {}.", word, flag.values));
    if (flag.kind == HeimdallFlag::text) return;
    const double value =
        flag.kind == HeimdallFlag::whole ? static_cast<double>(parse_whole(word, text)) : parse_number(word, text);
    if (value >= flag.min && value <= flag.max) return;
    throw ConfigError(
        fmt::format("{} {} is out of range. Give a number from {} to {}.", word, text, flag.min, flag.max));
}

bool takes_value(std::span<const Option> own, const std::string& word) {
    return std::ranges::any_of(own, [&](const Option& o) { return "--" + o.name == word && !o.value.empty(); });
}

double within_limits(std::string_view setting, double value) {
    return std::clamp(value, find_setting(setting).min, find_setting(setting).max);
}

}  // namespace

std::vector<Option> heimdall_options() {
    std::vector<Option> options;
    options.reserve(flags.size());
    for (const HeimdallFlag& flag : flags) {
        options.push_back({.name = option_name(flag.name), .value = "x", .help = "", .repeats = true, .hidden = true});
    }
    return options;
}

std::vector<std::string> translate_heimdall(const std::vector<std::string>& words, std::span<const Option> own) {
    std::vector<std::string> ours;
    for (std::size_t i = 0; i < words.size(); ++i) {
        const std::string& word = words[i] == "--help" ? std::string("-h") : words[i];
        const auto* const flag = std::ranges::find_if(
            flags, [&](const HeimdallFlag& f) { return word.starts_with('-') && word.substr(1) == f.name; });
        if (word.starts_with("--")) {
            ours.push_back(word);
            if (takes_value(own, word) && i + 1 < words.size()) ours.push_back(words[++i]);
        } else if (flag == flags.end()) {
            spdlog::warn("'{}' is not one of Heimdall's flags, and is ignored.", word);
        } else {
            const std::size_t count = input::words(flag->values).size();
            if (i + count >= words.size()) throw ConfigError(fmt::format("{} needs {}.", word, flag->values));
            if (count == 0) ours.push_back(fmt::format("--{}=1", option_name(flag->name)));
            for (const std::string& value : std::span(words).subspan(i + 1, count)) {
                check_value(*flag, word, value);
                ours.push_back(fmt::format("--{}={}", option_name(flag->name), value));
            }
            i += count;
        }
    }
    return ours;
}

std::string heimdall_help() {
    std::string text;
    for (const HeimdallFlag& flag : flags) {
        text += fmt::format("  {:<26}{}{}\n", fmt::format("-{} {}", flag.name, flag.values),
                            flag.idle ? "no effect: " : "", flag.help);
    }
    return text;
}

HeimdallFlags::HeimdallFlags(const Arguments& arguments) : arguments_(arguments) {
    for (const HeimdallFlag& flag : flags) {
        if (flag.idle && has(flag.name)) spdlog::warn("-{} has no effect: {}.", flag.name, flag.help);
    }
    const std::vector<std::string> ends = values("zap_chans");
    for (std::size_t i = 0; i + 1 < ends.size(); i += 2) {
        if (parse_whole("-zap_chans", ends[i]) <= parse_whole("-zap_chans", ends[i + 1])) continue;
        spdlog::warn("-zap_chans {} {} has no effect: the lower channel must come first.", ends[i], ends[i + 1]);
    }
    if (has("rfi_no_narrow") != has("rfi_no_broad")) {
        spdlog::warn("-rfi_no_{} has no effect alone: -rfi_no_narrow and -rfi_no_broad together turn the cleaning off.",
                     has("rfi_no_narrow") ? "narrow" : "broad");
    }
}

std::vector<std::string> HeimdallFlags::values(std::string_view name) const {
    return arguments_.list(option_name(name));
}

double HeimdallFlags::number(std::string_view name, double fallback) const {
    return has(name) ? parse_number(name, text(name)) : fallback;
}

int HeimdallFlags::verbosity() const {
    if (has("V") || has("g") || has("G")) return 2;
    return has("v") ? 1 : 0;
}

Settings HeimdallFlags::base() const {
    Settings s;
    const std::vector<std::string> dms = values("dm");
    s.dm_min = dms.empty() ? HeimdallTrials{}.dm_min : parse_number("-dm", dms[dms.size() - 2]);
    s.dm_max = number("dm", HeimdallTrials{}.dm_max);
    s.threshold = number("detect_thresh", usual_threshold);
    s.clean = !(has("rfi_no_narrow") && has("rfi_no_broad"));
    // Heimdall's defaults stand for ours.
    s.group_time = within_limits("group_time", s.group_time * (number("cand_sep_time", 3) / 3));
    s.group_width = within_limits("group_width", std::pow(s.group_width, number("cand_sep_filter", 3) / 3));
    s.group_dm = within_limits("group_dm", s.group_dm * (number("cand_sep_dm_trial", 200) / 200));
    s.threads = static_cast<std::int64_t>(number("ncpus", 0));
    const auto gpu = static_cast<int>(number("gpu_id", 0));
    if (gpu > 0 && why_unusable(Device::cuda()).empty()) s.device = fmt::format("cuda:{}", gpu);
    return s;
}

Settings HeimdallFlags::settings(const Header& header) const {
    Settings s = base();
    s.width_max = within_limits("width_max", number("boxcar_max", usual_boxcar_max) * header.tsamp);
    s = arguments_.settings(s);
    const std::vector<std::string> ends = values("zap_chans");
    const std::int64_t last = header.channels() - 1;
    for (std::size_t i = 0; i + 1 < ends.size(); i += 2) {
        const std::int64_t low = parse_whole("-zap_chans", ends[i]);
        const std::int64_t high = parse_whole("-zap_chans", ends[i + 1]);
        if (low > std::min(high, last)) continue;
        // Heimdall counts the channels after it has swapped them.
        s.zap.push_back(has("fswap") ? fmt::format("{}-{}", last - std::min(high, last), last - low)
                                     : fmt::format("{}-{}", low, std::min(high, last)));
    }
    return s;
}

Header HeimdallFlags::changed(Header header) const {
    header.beam = static_cast<int>(number("beam", header.beam));
    if (has("fswap")) std::ranges::sort(header.freq_mhz);
    return header;
}

BlockStyle HeimdallFlags::block_style(const Header& header) const {
    const Settings searched = settings();
    return {.gulp = static_cast<std::int64_t>(number("nsamps_gulp", heimdall_gulp)),
            .trials = {.dm_min = searched.dm_min,
                       .dm_max = searched.dm_max,
                       .tolerance = number("dm_tol", HeimdallTrials{}.tolerance),
                       .pulse_width_us = number("dm_pulse_width", HeimdallTrials{}.pulse_width_us)},
            .first_sample = std::llround(searched.start / header.tsamp)};
}

}  // namespace hd::cli
