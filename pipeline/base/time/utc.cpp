#include "pipeline/base/time/utc.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/text/text.hpp"

namespace hd {

std::string format_mjd(const Epoch& epoch, double seconds) {
    constexpr std::int64_t ticks_per_day = 10'000'000'000'000;
    const double total_s = epoch.seconds + seconds;
    const double days = std::floor(total_s / seconds_per_day);
    std::int64_t ticks = std::llround((total_s - days * seconds_per_day) / seconds_per_day * ticks_per_day);
    const std::int64_t day = epoch.mjd + static_cast<std::int64_t>(days) + ticks / ticks_per_day;
    ticks %= ticks_per_day;
    // Files without a start time begin at MJD 0, and a pulse may reach the highest channel before that.
    if (day < 0 && ticks > 0) return fmt::format("-{}.{:013}", -day - 1, ticks_per_day - ticks);
    return fmt::format("{}.{:013}", day, ticks);
}

Instant instant_of(const Epoch& epoch, double seconds) {
    const std::chrono::duration<double> since(epoch.seconds + seconds);
    return Instant(std::chrono::days(epoch.mjd - unix_mjd)) + std::chrono::round<Instant::duration>(since);
}

Epoch epoch_of(double mjd) {
    const double day = std::floor(mjd);
    return {.mjd = static_cast<std::int64_t>(day), .seconds = (mjd - day) * seconds_per_day};
}

Epoch epoch_of(Instant instant) {
    const auto day = std::chrono::floor<std::chrono::days>(instant);
    return {unix_mjd + day.time_since_epoch().count(), std::chrono::duration<double>(instant - day).count()};
}

std::optional<Epoch> parse_mjd(std::string_view text) {
    const std::optional<double> mjd = input::to_number(text);
    if (!mjd || *mjd < 0 || *mjd > 1e6) return {};
    const std::size_t point = text.find('.');
    if (point == std::string_view::npos || text.find_first_of("eE") != std::string_view::npos) return epoch_of(*mjd);
    return Epoch{.mjd = static_cast<std::int64_t>(input::to_number(text.substr(0, point)).value_or(0)),
                 .seconds = input::to_number(text.substr(point)).value_or(0) * seconds_per_day};
}

std::optional<Epoch> parse_utc(std::string_view text) {
    std::vector<double> parts;
    for (const auto word : input::words(text, "-:TZ ")) parts.push_back(input::to_number(word).value_or(-1));
    if (parts.size() != 6 || std::ranges::min(parts) < 0 || parts[0] < 1858 || parts[0] >= 4000 || parts[1] > 12 ||
        parts[2] > 31 || parts[3] >= 24 || parts[4] >= 60 || parts[5] >= 61 ||
        !std::all_of(parts.begin(), parts.end() - 1, input::is_whole)) {
        return {};
    }
    const auto date =
        std::chrono::year(static_cast<int>(parts[0])) / static_cast<int>(parts[1]) / static_cast<int>(parts[2]);
    if (!date.ok()) return {};
    return Epoch{.mjd = epoch_of(std::chrono::sys_days(date)).mjd,
                 .seconds = parts[3] * 3600 + parts[4] * 60 + parts[5]};
}

}  // namespace hd
