#include "pipeline/batch/replay/rules.hpp"

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {
namespace {

constexpr std::int64_t hits_worth_a_gpu = 300'000;
double widest(const Settings& settings) { return settings.width_max > 0 ? settings.width_max : Limits::slow_width; }

}  // namespace

Settings replay_settings(const std::string& input, const Origin& origin, Settings stored,
                         const ReplayOptions& options) {
    for (const Setting& setting : all_settings()) {
        if (setting.scope == Setting::Scope::machine) setting.assign(stored, setting.items({}));
    }
    Settings settings = options.change(stored);
    validate(settings);
    const Settings& searched = origin.searched;
    const auto refuse = [&](std::string_view name, const std::string& way_out) {
        const Setting& setting = find_setting(name);
        throw ConfigError(
            fmt::format("{}: a replay cannot honour {} = '{}', for the hits were found with '{}'. {}, or "
                        "search the data again.",
                        input, name, setting.text(settings), setting.text(searched), way_out));
    };
    for (const Setting& setting : all_settings()) {
        if (setting.scope == Setting::Scope::search && setting.items(settings) != setting.items(searched)) {
            refuse(setting.name, "Leave it as it was");
        }
    }
    if (settings.dm_min < searched.dm_min) refuse("dm_min", "Use that or more");
    if (settings.dm_max > searched.dm_max) refuse("dm_max", "Use that or less");
    if (widest(settings) > widest(searched)) refuse("width_max", "Use that or less");
    const double least = std::ceil(origin.extent.trigger * 100 - 1e-6) / 100;
    if (settings.threshold < least) {
        refuse("threshold", fmt::format("None below S/N {0} was kept. Use {0} or more", least));
    }
    return settings;
}

Device grouping_device(const Settings& settings, std::int64_t hits) {
    return settings.device == "auto" && hits < hits_worth_a_gpu ? Device::cpu() : choose_device(settings.device);
}

void apply_limits(Candidate& candidate, const Settings& settings, const Settings& searched) {
    // A fit may stray a little past the ends of the search, and is then kept.
    const bool outside =
        (settings.dm_min > searched.dm_min && candidate.dm < settings.dm_min) ||
        (settings.dm_max < searched.dm_max && candidate.dm > settings.dm_max) ||
        (widest(settings) < widest(searched) && candidate.width_s > static_cast<float>(widest(settings)));
    if (outside && candidate.reason.empty()) candidate.reason = "out-of-range";
}

}  // namespace hd
