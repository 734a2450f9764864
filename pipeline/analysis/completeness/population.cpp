#include "pipeline/analysis/completeness/population.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "hd/error.hpp"
#include "pipeline/input/simulate/noise.hpp"
#include "pipeline/input/simulate/pulse_model.hpp"

namespace hd::inject {
namespace {

constexpr std::int64_t max_count = 1'000'000;
/// The default DMs begin here, clear of those that cannot be told from interference.
constexpr double least_default_dm = 30;
/// Pulses this many widths apart do not raise the noise that is measured around each other.
constexpr double widths_apart = 30;

double middle(Range range) { return (range.low + range.high) / 2; }

}  // namespace

double Property::at(Range over, double share) const {
    return is_logarithmic(over) ? over.low * std::pow(over.high / over.low, share)
                                : std::lerp(over.low, over.high, share);
}

SearchedData::SearchedData(const Header& header, const Settings& settings)
    : bottom_mhz(std::ranges::min(header.freq_mhz)),
      top_mhz(std::ranges::max(header.freq_mhz)),
      channel_mhz(header.channel_mhz),
      tsamp(header.tsamp),
      start_s(settings.start),
      seconds(std::min(header.seconds() - start_s, settings.duration > 0 ? settings.duration : HUGE_VAL)) {
    if (seconds > 0) return;
    throw InputError(fmt::format("{}: start = {} s, but it holds only {:.6g} s. Start earlier.", header.file, start_s,
                                 header.seconds()));
}

Range SearchedData::band(const Pulse& pulse) const {
    if (pulse.band_fwhm_mhz == 0) return {bottom_mhz, top_mhz};
    const double centre = std::clamp(pulse.band_centre_mhz, bottom_mhz, top_mhz);
    return {std::max(centre - pulse.band_fwhm_mhz, bottom_mhz), std::min(centre + pulse.band_fwhm_mhz, top_mhz)};
}

double SearchedData::width_s(const Pulse& pulse) const {
    const Range own = band(pulse);
    const double scattering = pulse.scattering_s * std::pow(middle({bottom_mhz, top_mhz}) / middle(own), 4);
    const double drift = pulse.drift_mhz_per_s == 0 ? 0 : (own.high - own.low) / 2 / pulse.drift_mhz_per_s;
    return std::hypot(std::hypot(pulse.fwhm_s, tsamp, smear_s(pulse.dm, middle(own), channel_mhz)), scattering, drift);
}

double SearchedData::arrival_s(const Pulse& pulse, double freq_mhz) const {
    return hd::arrival_s(pulse, freq_mhz, bottom_mhz, top_mhz);
}

Range SearchedData::crossing(const Pulse& pulse) const {
    const Range own = band(pulse);
    const double high = arrival_s(pulse, own.high), low = arrival_s(pulse, own.low);
    return {std::min(high, low), std::max(high, low)};
}

void validate(const Population& population) {
    if (population.count < 1 || population.count > max_count)
        throw ConfigError(fmt::format("--count is {}, but must be from 1 to {}.", population.count, max_count));
    if (!(population.spacing_s >= 0))
        throw ConfigError(fmt::format("--spacing is {} s, but cannot be negative.", population.spacing_s));
    for (const Property& property : properties) {
        if (!(population.*property.range)) continue;
        const auto [low, high] = property.range_in(population);
        if (low >= property.least && low <= high && high <= property.most) continue;
        throw ConfigError(fmt::format("--{} goes from {} to {}, but must rise, and stay from {:g} to {:g}.",
                                      property.flag, low, high, property.least, property.most));
    }
    if (population.band_centre_mhz && !population.band_fwhm_mhz)
        throw ConfigError("--centre means nothing for a flat spectrum. Give --bandwidth too.");
    if (const auto drift = population.drift_mhz_per_s;
        drift && drift->low < drift->high && drift->low * drift->high <= 0) {
        throw ConfigError(fmt::format(
            "--drift goes from {} to {} MHz/s, but a drift near 0 makes a pulse endless. Keep to one side of 0.",
            drift->low, drift->high));
    }
}

Population with_defaults(Population population, const SearchedData& searched, const Settings& settings) {
    Population& p = population;
    if (!p.snr) p.snr = {0.6 * settings.threshold, 4 * settings.threshold};
    if (!p.dm) {
        const double fitting = searched.seconds / 2 / delay_per_dm(searched.bottom_mhz, searched.top_mhz);
        const double high = std::clamp(fitting, settings.dm_min, settings.dm_max);
        p.dm = {std::max(settings.dm_min, std::min(least_default_dm, high / 2)), high};
    }
    if (!p.fwhm_s)
        p.fwhm_s = {searched.tsamp,
                    std::max(searched.tsamp, settings.width_max > 0 ? std::min(0.02, settings.width_max / 2) : 0.02)};
    if (p.band_fwhm_mhz && !p.band_centre_mhz) p.band_centre_mhz = {searched.bottom_mhz, searched.top_mhz};
    return population;
}

std::vector<Injection> draw(const Population& population, const SearchedData& searched, std::int64_t count,
                            std::uint64_t seed) {
    std::vector<Injection> drawn(count);
    for (std::int64_t i = 0; i < count; ++i) {
        Pulse& pulse = drawn[i].pulse;
        const std::uint64_t own_seed = random_word(seed, i);
        std::int64_t index = 0;
        for (const Property& property : properties) {
            pulse.*property.value = property.at(property.range_in(population), uniform_noise(own_seed, index++));
        }
        // Each pulse has its own share of the times at which it lies wholly inside. One too long for that is centred.
        const Range crossing = searched.crossing(pulse);
        const double room =
            std::max(searched.seconds - (crossing.high - crossing.low) - 4 * searched.width_s(pulse), 0.0);
        const double share = (static_cast<double>(i) + uniform_noise(own_seed, index)) / static_cast<double>(count);
        pulse.time_s = searched.start_s + searched.seconds / 2 + (share - 0.5) * room - middle(crossing);
    }

    const auto time_of = [&](const Injection& injection) { return middle(searched.crossing(injection.pulse)); };
    const auto reach_of = [&](const Injection& injection) {
        const double automatic = std::max(1.0, widths_apart * searched.width_s(injection.pulse));
        return (population.spacing_s > 0 ? population.spacing_s : automatic) / 2;
    };
    std::ranges::stable_sort(drawn, {}, [&](const Injection& one) { return time_of(one) - reach_of(one); });
    std::multimap<double, int> free_from;  // each pass, by when it has room again
    for (Injection& injection : drawn) {
        const auto earliest = free_from.begin();
        const bool fits = !free_from.empty() && earliest->first <= time_of(injection) - reach_of(injection);
        injection.pass = fits ? earliest->second : static_cast<int>(free_from.size()) + 1;
        if (fits) free_from.erase(earliest);
        free_from.emplace(time_of(injection) + reach_of(injection), injection.pass);
    }
    std::ranges::stable_sort(drawn, {}, &Injection::pass);
    return drawn;
}

}  // namespace hd::inject
