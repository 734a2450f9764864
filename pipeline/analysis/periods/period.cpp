#include "hd/period.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "hd/error.hpp"
#include "pipeline/analysis/bursts/burst_tables.hpp"
#include "pipeline/analysis/periods/arrivals.hpp"
#include "pipeline/analysis/periods/period_search.hpp"
#include "pipeline/input/files/formats.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd::periods {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view waiting_name = "waiting_times.csv", rates_name = "rates.csv", periods_name = "periods.csv";
constexpr std::array period_names = {waiting_name, rates_name, periods_name};
/// More pulses add time, and little else.
constexpr std::size_t most_pulses = 20'000;
/// The Earth's speed over that of light, and the time in which it turns through a radian.
constexpr double earth_doppler = 1e-4, orbit_radian_s = 58 * seconds_per_day;

void check_period_options(const PeriodOptions& options) {
    if (!(options.min_period_s >= 1e-5 && options.min_period_s <= 1e9))
        throw ConfigError(fmt::format("The shortest period is {} s. Give 1e-5 to 1e9.", options.min_period_s));
    if (options.max_period_s != 0 && !(options.max_period_s > options.min_period_s && options.max_period_s <= 1e10))
        throw ConfigError(fmt::format("The longest period is {} s. Give more than the shortest, {} s, and up to 1e10.",
                                      options.max_period_s, options.min_period_s));
}

bool holds_spectra(const fs::path& path) try {
    std::error_code unknown;
    if (!fs::is_regular_file(path, unknown)) return false;
    std::ignore = input::piece_of(path);
    return true;
} catch (const InputError&) {
    return false;
}

std::vector<SourceArrivals> read_sources(std::span<const fs::path> inputs, const PeriodOptions& options) {
    if (inputs.empty()) throw ConfigError("There are no times to search. Name a run or a table.");
    std::vector<fs::path> runs, tables;
    for (const fs::path& input : inputs) {
        std::error_code unknown;
        if (holds_spectra(input)) {
            throw InputError(
                fmt::format("{0} holds data, not times of pulses. Search it first, with `hodr search {0} -o results`, "
                            "and name that folder.",
                            input.string()));
        }
        if (!fs::is_directory(input, unknown)) {
            (Store::recognises(input) ? runs : tables).push_back(input);
        } else if (fs::exists(input / bursts::bursts_name, unknown) && !has_results(input)) {
            tables.push_back(input / bursts::bursts_name);
        } else {
            runs.push_back(input);
        }
    }
    if (!runs.empty() && !tables.empty()) {
        throw ConfigError(
            fmt::format("{} is a run and {} a table, and a pulse could be in both. Name only runs, or only tables.",
                        runs.front().string(), tables.front().string()));
    }
    return tables.empty() ? arrivals_in_runs(runs, options) : arrivals_in_tables(tables, options);
}

bool is_barycentric(const SourceArrivals& source) {
    return std::ranges::all_of(source.arrivals, [](const Arrival& arrival) { return arrival.barycentric.has_value(); });
}

/// Where periods longer than the sessions are asked for, the source is taken to have been watched evenly.
std::vector<Pulse> pulses_of(const SourceArrivals& source, bool watched_evenly) {
    const bool barycentric = is_barycentric(source);
    const auto time_of = [&](const Arrival& arrival) { return barycentric ? *arrival.barycentric : arrival.time; };
    std::map<std::size_t, int> counts;  // by session
    for (const Arrival& arrival : source.arrivals) ++counts[arrival.session];
    std::vector<Pulse> pulses;
    const Arrival* last = nullptr;
    for (const Arrival& arrival : std::span(source.arrivals).first(std::min(source.arrivals.size(), most_pulses))) {
        const double time_s = seconds_between(time_of(source.arrivals.front()), time_of(arrival));
        // A session's first pulse comes soon after its start, and sessions may start at one time of day.
        const bool follows =
            last != nullptr && (watched_evenly ? last->clock == arrival.clock : last->session == arrival.session);
        const double first_wait_s = watched_evenly ? HUGE_VAL : arrival.session_s / counts[arrival.session];
        pulses.push_back({time_s, follows ? time_s - pulses.back().time_s : first_wait_s, arrival.clock});
        last = &arrival;
    }
    return pulses;
}

Found search_source(const SourceArrivals& source, const PeriodOptions& options, const std::function<void()>& step) {
    // Observations tend to come at one time of day, so those of many days are even only in bins of a day.
    constexpr double even_bin_s = seconds_per_day, least_even_s = 4 * even_bin_s;
    const double session_s = std::ranges::max(source.arrivals, {}, &Arrival::session_s).session_s;
    const double most_s = options.max_period_s > 0 ? options.max_period_s : session_s / 2;
    const Found within = search_period(
        pulses_of(source, false), {options.min_period_s, std::min(most_s, 2 * session_s), source.resolution_s}, step);
    const double least_s = std::max({options.min_period_s, 2 * session_s, least_even_s});
    if (most_s <= least_s) return within;
    const Found across =
        search_period(pulses_of(source, true), {least_s, most_s, std::max(source.resolution_s, even_bin_s)}, step);
    Found best = across.chance < within.chance || std::isnan(within.period_s) ? across : within;
    if (!std::isnan(within.period_s)) best.chance = std::min(2 * best.chance, 1.0);
    return best;
}

SourcePeriod period_of(const SourceArrivals& source, const PeriodOptions& options, const std::function<void()>& step) {
    const Found found = search_source(source, options, step);
    SourcePeriod out{source.name,  found.period_s, found.error_s,    std::ssize(source.arrivals),
                     found.chance, "barycentric",  source.searched_s};
    if (is_barycentric(source)) return out;
    out.clock = source.topocentric ? "topocentric" : "table";
    const double span_s = seconds_between(source.arrivals.front().time, source.arrivals.back().time);
    if (source.topocentric && span_s > seconds_per_day / 2) {
        spdlog::warn(
            "{}: the times are not barycentric, so the Earth's motion blurs the period from day to day. Give "
            "--telescope.",
            source.name);
        out.period_error =
            std::hypot(out.period_error, out.period_s * earth_doppler * std::min(span_s / orbit_radian_s, 1.0) / 2);
    }
    return out;
}

/// The mean of the Poisson distribution that gives `count` or fewer with this probability.
double poisson_mean(std::int64_t count, double probability) {
    const auto n = static_cast<double>(count);
    double low = 0, high = n + 10 * std::sqrt(n + 1);
    for (int halving = 0; halving < 50; ++halving) {
        const double mean = (low + high) / 2;
        double sum = 0;
        for (auto k = static_cast<std::int64_t>(std::max(mean - 10 * std::sqrt(mean), 0.0)); k <= count; ++k)
            sum += std::exp(static_cast<double>(k) * std::log(mean) - mean - std::lgamma(static_cast<double>(k) + 1));
        (sum > probability ? low : high) = mean;
    }
    return low;
}

void write_waiting_times(const fs::path& path, std::span<const SourceArrivals> sources) {
    TextFile table(path);
    table.write("source,file,mjd,waiting_s\n");
    for (const SourceArrivals& source : sources) {
        for (std::size_t i = 1; i < source.arrivals.size(); ++i) {
            const Arrival &own = source.arrivals[i], &last = source.arrivals[i - 1];
            if (own.session != last.session) continue;
            table.write(fmt::format("{},{},{},{:.6f}\n", text_cell(source.name),
                                    own.file.empty() ? "" : path_cell(own.file),
                                    own.clock == 0 ? format_mjd(own.time) : "", seconds_between(last.time, own.time)));
        }
    }
    table.close();
}

void write_periods(const ResultFolder& folder, std::span<const SourcePeriod> found) {
    std::string periods = "source,period_s,period_error,pulses,chance,clock\n";
    std::string rates = "source,pulses,searched_s,per_hour,per_hour_low,per_hour_high\n";
    for (const SourcePeriod& own : found) {
        periods += fmt::format("{},{},{},{},{:.3g},{}\n", text_cell(own.source), number_cell(own.period_s, 15),
                               number_cell(own.period_error, 3), own.pulses, own.chance, own.clock);
        const auto hourly = [&](double count) { return number_cell(3600 * count / own.searched_s, 5); };
        rates += fmt::format("{},{},{},{},{},{}\n", text_cell(own.source), own.pulses, number_cell(own.searched_s, 10),
                             hourly(static_cast<double>(own.pulses)), hourly(poisson_mean(own.pulses - 1, 0.975)),
                             hourly(poisson_mean(own.pulses, 0.025)));
    }
    write_file(folder.draft(rates_name), rates);
    write_file(folder.draft(periods_name), periods);
}

}  // namespace
}  // namespace hd::periods

std::vector<hd::SourcePeriod> hd::find_periods(std::span<const std::filesystem::path> inputs,
                                               const Destination& destination, const PeriodOptions& options) {
    using namespace periods;
    Settings machine;
    machine.threads = options.threads;
    machine.telescope = options.telescope;
    validate(machine);
    check_period_options(options);
    check_named(destination);
    const std::vector<SourceArrivals> sources = read_sources(inputs, options);
    ResultFolder folder(destination, period_names);

    std::vector<SourcePeriod> found;
    std::mutex mutex;
    const auto step = [&] {
        const std::scoped_lock lock(mutex);
        options.progress(static_cast<double>(found.size()) / static_cast<double>(sources.size()));
    };
    with_threads(machine, [&] {
        for (const SourceArrivals& source : sources) found.push_back(period_of(source, options, step));
    });
    std::ranges::stable_sort(found, {}, [](const SourcePeriod& own) { return std::pair(own.chance, -own.pulses); });
    write_waiting_times(folder.draft(waiting_name), sources);
    write_periods(folder, found);
    folder.commit();
    return found;
}
