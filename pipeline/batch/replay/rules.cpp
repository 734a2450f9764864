#include "pipeline/batch/replay/rules.hpp"

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cmath>

#include "hd/error.hpp"

namespace hd {
namespace {

constexpr std::int64_t hits_worth_a_gpu = 300'000;
/// Two sweeps touch if they pass within this many widths of the wider.
constexpr double touching_widths = 1.5;
/// Allows for a pulse that is brighter than its mean where the sweeps cross.
constexpr double lending_margin = 1.5;

/// The S/N that `lender` would give to a boxcar along the sweep of `hit`, were its spectrum flat.
double lent_snr(const Hit& lender, const Hit& hit) {
    const double top = std::max(lender.delay_top, hit.delay_top);
    const double bottom = std::min(lender.delay_bottom, hit.delay_bottom);
    if (bottom < top) return 0;
    const auto gap = [&](double delay) { return hit.time - lender.time + (double{hit.dm} - lender.dm) * delay; };
    const double wider = std::max(lender.width, hit.width);
    const double nearest = gap(top) * gap(bottom) <= 0 ? 0 : std::min(std::abs(gap(top)), std::abs(gap(bottom)));
    if (nearest > touching_widths * wider) return 0;
    return lender.snr * std::sqrt(double{lender.width} * hit.width) / std::max(wider, std::abs(gap(bottom) - gap(top)));
}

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
    if (settings.width_max > searched.width_max) refuse("width_max", "Use that or less");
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
        (settings.width_max < searched.width_max && candidate.width_s > static_cast<float>(settings.width_max));
    if (outside && candidate.reason.empty()) candidate.reason = "out-of-range";
}

RoughSifter::RoughSifter(std::vector<Hit> others, double local_dm) : others_(std::move(others)), local_dm_(local_dm) {
    std::ranges::sort(others_, HitOrder());
    for (const Hit& hit : others_) {
        sweep_s_ = std::max(sweep_s_, std::abs(double{hit.dm} * hit.delay_bottom));
        width_s_ = std::max<double>(width_s_, hit.width);
    }
}

std::string RoughSifter::reason(const Hit& hit, double threshold) const {
    if (hit.dm < local_dm_) return "zero-dm";
    const double reach = sweep_s_ + std::abs(double{hit.dm} * hit.delay_bottom) +
                         touching_widths * std::max<double>(width_s_, hit.width);
    for (auto other = std::ranges::lower_bound(others_, hit.time - reach, {}, &Hit::time);
         other != others_.end() && other->time <= hit.time + reach; ++other) {
        if (other->snr < hit.snr || (other->snr == hit.snr && !HitOrder()(*other, hit))) continue;
        const double lent = lent_snr(*other, hit);
        if (lent > 1 && hit.snr - lending_margin * lent < threshold) return "shadow";
    }
    return {};
}

}  // namespace hd
