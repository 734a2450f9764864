#include "pipeline/results/report/shown_runs.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "hd/error.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/report/palette.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/search/score/background.hpp"

namespace hd::report {
namespace {

auto place(const Row& row) { return std::pair(row.observation, row.candidate.id); }

auto order_by(Ranking ranking) {
    return [ranking](const Row& a, const Row& b) {
        if (a.accepted() != b.accepted()) return a.accepted();
        const Ranking own = a.accepted() ? ranking : Ranking::snr;  // few of the rejected have a score
        return ranks_before(a.candidate, b.candidate, own) ||
               (!ranks_before(b.candidate, a.candidate, own) && place(a) < place(b));
    };
}

void keep_first(std::vector<Row>& rows, std::size_t most, Ranking ranking) {
    if (rows.size() <= most) return;
    std::ranges::nth_element(rows, rows.begin() + static_cast<std::ptrdiff_t>(most), order_by(ranking));
    rows.resize(most);
}

/// Observations keep their places in time within a session, and the breaks between sessions are cut short.
std::vector<Session> lay_out(std::vector<Observation>& observations, std::span<const Row> rows) {
    std::vector<double> ends(observations.size());
    std::ranges::transform(observations, ends.begin(), &Observation::end_s);
    for (const Row& row : rows) ends[row.observation] = std::max(ends[row.observation], row.candidate.time_s);
    const auto begins = [&](std::size_t i) {
        return seconds_between(observations.front().header.start, observations[i].header.start) +
               observations[i].first_s;
    };
    std::vector<std::size_t> order(observations.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, begins);
    std::vector<Session> sessions;
    std::vector<std::size_t> session_of(order.size());
    for (const std::size_t i : order) {
        const Observation& own = observations[i];
        const double length = ends[i] - own.first_s;
        if (sessions.empty() || begins(i) > sessions.back().end_s + length)
            sessions.push_back({begins(i), begins(i), {own.header.start.mjd, own.header.start.seconds + own.first_s}});
        sessions.back().end_s = std::max(sessions.back().end_s, begins(i) + length);
        session_of[i] = sessions.size() - 1;
    }
    double total = 0;
    for (const Session& session : sessions) total += session.end_s - session.first_s;
    std::vector<double> shifts;
    double next = observations[order.front()].first_s;
    for (Session& session : sessions) {
        const double shift = shifts.emplace_back(next - session.first_s);
        session.first_s += shift;
        session.end_s += shift;
        next = session.end_s + std::max(total, 1.0) / 10 / static_cast<double>(sessions.size());
    }
    for (const std::size_t i : order)
        observations[i].offset_s = begins(i) - observations[i].first_s + shifts[session_of[i]];
    return sessions;
}

Observation sum_up(const std::filesystem::path& path, const Store& store, const Settings& settings) {
    const Header& header = store.origin().header;
    const Extent& extent = store.origin().extent;
    Observation out{.store = path,
                    .header = header,
                    .channels = header.channels(),
                    .dm_min = settings.dm_min,
                    .dm_max = settings.dm_max,
                    .threshold = settings.threshold,
                    .complete = store.complete(),
                    .astrometry = Astrometry(header, settings),
                    .summary = store.summary()};
    out.header.freq_mhz = std::vector<double>();
    out.summary.bandpass = std::vector<float>();
    if (out.channels == 0) return out;
    out.low_mhz = std::ranges::min(header.freq_mhz) - header.channel_mhz / 2;
    out.high_mhz = std::ranges::max(header.freq_mhz) + header.channel_mhz / 2;
    out.first_s = static_cast<double>(extent.first_sample) * header.tsamp;
    out.end_s = out.first_s + out.summary.seconds_read;
    return out;
}

void find_families(std::vector<Row>& rows, const Settings& settings) {
    std::ranges::sort(rows, {}, place);
    Families families;
    for (const Row& row : rows) families.add(row.candidate);
    const std::vector<FamilyMember> members = families.find(settings);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].member = members[i];
}

}  // namespace

ShownRuns::ShownRuns(std::span<const std::filesystem::path> stores, std::size_t most_rows, Ranking ranking,
                     bool hide_known) {
    if (stores.empty()) throw ConfigError("There is nothing to show. Name at least one run.");
    SourceLinker linker;
    FalseAlarms false_alarms;
    std::vector<std::vector<Identity>> identities(1);
    bool has_families = false;  // a search that was cut short has none
    for (const std::filesystem::path& path : stores) {
        const Store store(path);
        const Settings settings = store.settings();
        if (observations.empty()) first_settings = settings;
        Summary& summary = observations.emplace_back(sum_up(path, store, settings)).summary;
        false_alarms.add({summary.background.seconds, std::exchange(summary.background.candidates, {})});
        std::vector<Candidate> candidates = store.candidates();
        identities.front() = store.identities();
        if (stores.size() > 1) linker.add(store, candidates);
        const std::vector<FamilyMember> members = stores.size() == 1 ? store.families() : std::vector<FamilyMember>();
        has_families = stores.size() == 1 && members.size() == candidates.size();
        for (std::size_t i = 0; i < candidates.size(); ++i) {
            ++(candidates[i].reason.empty() ? summary.accepted : summary.rejected);
            if (hide_known && !identity_of(identities.front(), candidates[i].id).known.empty()) continue;
            rows.push_back(
                {std::move(candidates[i]), has_families ? members[i] : FamilyMember{}, observations.size() - 1});
            if (rows.size() / 2 > most_rows) keep_first(rows, most_rows, ranking);
        }
    }
    keep_first(rows, most_rows, ranking);
    if (stores.size() > 1) identities = linker.identify();
    for (Row& row : rows) {
        row.identity = identity_of(identities[row.observation], row.candidate.id);
        if (!std::isnan(row.candidate.false_per_hour)) false_alarms.rate(row.candidate);
    }
    sessions = lay_out(observations, rows);
    if (!has_families) find_families(rows, first_settings);
    std::ranges::sort(rows, order_by(ranking));
}

std::vector<std::size_t> ShownRuns::best(bool accepted, std::size_t most) const {
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < rows.size() && indices.size() < most; ++i) {
        if (rows[i].accepted() == accepted) indices.push_back(i);
    }
    return indices;
}

std::vector<std::int32_t> ShownRuns::main_families() const {
    std::map<std::int32_t, std::pair<std::int64_t, std::int64_t>> sizes;
    for (const Row& row : rows) {
        if (row.member.family < 0) continue;
        auto& [accepted, rejected] = sizes[row.member.family];
        ++(row.accepted() ? accepted : rejected);
    }
    std::vector<std::int32_t> families;
    families.reserve(sizes.size());
    for (const auto& [family, size] : sizes) families.push_back(family);
    std::ranges::stable_sort(families, std::greater(), [&](std::int32_t family) { return sizes[family]; });
    families.resize(std::min(families.size(), categories.size()));
    std::ranges::sort(families);
    return families;
}

std::string ShownRuns::time_title() const {
    if (sessions.size() > 1) return "Time (UTC), with the breaks left out";
    const bool together = std::ranges::all_of(observations, [](const Observation& own) { return own.offset_s == 0; });
    return together ? "Time from the start of the file (s)" : "Time from the start of the first file (s)";
}

std::vector<std::pair<double, std::string>> ShownRuns::session_ticks() const {
    constexpr double most_ticks = 4.5;
    std::vector<std::pair<double, std::string>> ticks;
    if (sessions.size() < 2) return ticks;
    const double least_apart = (sessions.back().end_s - sessions.front().first_s) / most_ticks;
    for (const Session& session : sessions) {
        if (!ticks.empty() && session.first_s < ticks.back().first + least_apart) continue;
        const auto minute = std::chrono::floor<std::chrono::minutes>(instant_of(session.start));
        const auto day = std::chrono::floor<std::chrono::days>(minute);
        const std::chrono::year_month_day date(day);
        const auto minutes = (minute - day).count();
        ticks.emplace_back(session.first_s, fmt::format("{}-{:02}-{:02} {:02}:{:02}", static_cast<int>(date.year()),
                                                        static_cast<unsigned>(date.month()),
                                                        static_cast<unsigned>(date.day()), minutes / 60, minutes % 60));
    }
    return ticks;
}

Limits ShownRuns::limits() const {
    Limits out{HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL};
    const auto hold = [&](double time_s, double dm) {
        out = {std::min(out.first_s, time_s), std::max(out.end_s, time_s), std::min(out.dm_low, dm),
               std::max(out.dm_high, dm)};
    };
    for (const Observation& observation : observations) {
        if (observation.channels == 0) continue;
        hold(observation.offset_s + observation.first_s, observation.dm_min);
        hold(observation.offset_s + observation.end_s, observation.dm_max);
    }
    for (const Row& row : rows) hold(place_s(row), row.candidate.dm);
    if (out.first_s > out.end_s || out.dm_low > out.dm_high) return {0, 1, 0, 1};
    out.log_dm = out.dm_high > 30 * std::max(out.dm_low, Limits::least_log_dm);
    if (out.log_dm) out.dm_low = std::max(out.dm_low, Limits::least_log_dm);
    return out;
}

}  // namespace hd::report
