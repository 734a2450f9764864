// The rows of another tool's table are taken as hits. Nothing is measured, so a candidate is its group's best row.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "hd/foreign.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/batch/replay/jobs.hpp"
#include "pipeline/batch/replay/rules.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/device/choice.hpp"
#include "pipeline/search/sift/sifter.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Groups wait as if a hit might be this wide, in seconds, so that no bright pulse's wings are cut from it.
constexpr double least_width_limit = 1;

/// The rows of one data file and beam.
struct Observation {
    Header header;
    std::vector<fs::path> tables;
    std::vector<ForeignRow> rows;
};

/// Gives each row a band, if any is known, and returns the hits in the order of the rows.
std::vector<Hit> make_hits(std::vector<ForeignRow>& rows, const ReplayOptions& options) {
    auto low = static_cast<float>(options.freq_low_mhz);
    auto top = static_cast<float>(options.freq_high_mhz);
    for (const ForeignRow& row : rows) {
        if (row.freq_low_mhz > 0 && (low == 0 || row.freq_low_mhz < low)) low = row.freq_low_mhz;
        top = std::max(top, row.freq_high_mhz);
    }
    const auto delay = [&](float mhz) { return low > 0 ? static_cast<float>(delay_per_dm(mhz, top)) : 0; };
    std::vector<Hit> hits;
    hits.reserve(rows.size());
    for (ForeignRow& row : rows) {
        if (row.freq_low_mhz <= 0) {
            row.freq_low_mhz = low;
            row.freq_high_mhz = top;
        }
        hits.push_back({row.time_s, static_cast<float>(row.dm), static_cast<float>(row.width_s),
                        static_cast<float>(row.snr), delay(row.freq_high_mhz), delay(row.freq_low_mhz)});
    }
    return hits;
}

std::vector<Group> group(std::span<const Hit> hits, const Settings& settings, Device device) {
    GroupLimits limits{.width_max = least_width_limit};
    for (const Hit& hit : hits) {
        limits.width_max = std::max<double>(limits.width_max, hit.width);
        limits.dm_max = std::max<double>(limits.dm_max, std::abs(hit.dm));
        limits.delay_max = std::max<double>(limits.delay_max, hit.delay_bottom);
    }
    Grouper grouper(parse_group_method(settings.group), tolerances_of(settings), device, limits);
    grouper.add(hits);
    return grouper.close(HUGE_VAL);
}

/// Stands in for the channels that the rows came from: enough of them to follow sweeps, or one if no band is known.
Band band_of(std::span<const ForeignRow> rows) {
    Header header;
    header.freq_mhz = {1};
    if (!rows.empty() && rows.front().freq_low_mhz > 0) {
        const double low = std::ranges::min(rows, {}, &ForeignRow::freq_low_mhz).freq_low_mhz;
        const double high = std::ranges::max(rows, {}, &ForeignRow::freq_high_mhz).freq_high_mhz;
        header.freq_mhz.resize(kernels::least_coarse_for_narrow);
        const auto steps = static_cast<double>(header.channels() - 1);
        for (int c = 0; c < header.channels(); ++c) header.freq_mhz[c] = std::lerp(high, low, c / steps);
    }
    return {header, {}};
}

/// The groups that reach the threshold, in time order, each with the values of its best row.
std::vector<Candidate> sift(const Records& records, std::span<const ForeignRow> rows, double threshold) {
    const Band band = band_of(rows);
    std::map<Hit, std::int64_t, HitOrder> members;
    for (const Group& group : records.groups) {
        if (group.best.snr >= static_cast<float>(threshold)) members[group.best] += group.members;
    }
    std::vector<Event> events;
    SiftingRules rules{.tells_narrow = false};
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const auto group = members.extract(records.hits[i]);
        if (!group) continue;
        Candidate& out = events.emplace_back(unmeasured(band, {group.key(), group.mapped()}, threshold)).candidate;
        out.dm = rows[i].dm;
        out.freq_low_mhz = rows[i].freq_low_mhz;
        out.freq_high_mhz = rows[i].freq_high_mhz;
        out.table_sample = rows[i].sample;
        rules.sweep_s = std::max(rules.sweep_s, std::abs(out.dm) * band.delay.back());
        rules.width_max = rules.slow_width_max = std::max<double>(rules.width_max, out.width_s);
    }
    Sifter sifter(band, rules);
    sifter.add(std::move(events));
    return sifter.close(HUGE_VAL);
}

void replay_table(Observation observation, const ReplayOptions& options, const Slot& slot) {
    const std::string name = observation.tables.front().string();
    Origin origin{.header = observation.header, .files = {}, .searched = {}};
    origin.searched.dm_max = find_setting("dm_max").max;  // the other tool's limits are not known
    origin.searched.width_max = find_setting("width_max").max;
    const Settings settings = replay_settings(name, origin, origin.searched, options);
    Results results(slot, origin.header, {settings, observation.tables});
    auto store = std::make_unique<Store>(results.folder().draft(store_name), origin);
    store->set(settings);
    Summary summary;
    with_threads(settings, [&] {
        const Stopwatch stopwatch(summary.wall_s);
        Records records{.hits = make_hits(observation.rows, options), .hits_until = HUGE_VAL};
        if (!observation.rows.empty() && observation.rows.front().freq_low_mhz == 0) {
            spdlog::info("{} gives no band, so its rows are grouped by time and width alone. --band adds DM.", name);
        }
        summary.hits = std::ssize(records.hits);
        const Device device = grouping_device(settings, summary.hits);
        summary.device = describe(device);
        records.groups = group(records.hits, settings, device);
        summary.groups = std::ssize(records.groups);
        store->add(records);
        for (Candidate& candidate : sift(records, observation.rows, settings.threshold)) {
            candidate.id = summary.accepted + summary.rejected + 1;
            apply_limits(candidate, settings, origin.searched);
            publish(candidate, *store, results, summary);
        }
    });
    results.conclude(std::move(summary));
    results.commit(std::move(store), true);
}

}  // namespace

std::vector<Job> table_jobs(const std::vector<fs::path>& tables, const std::string& stem,
                            const ReplayOptions& options) {
    std::map<std::pair<std::string, int>, std::shared_ptr<Observation>> observations;
    const auto observation_of = [&](const std::string& file, int beam, const ForeignTable& table) -> Observation& {
        auto& observation = observations[{file, beam}];
        if (observation) return *observation;
        observation = std::make_shared<Observation>(Observation{{}, tables, {}});
        observation->header.file = file;
        observation->header.format = table.format.empty() ? "csv" : table.format;
        observation->header.beam = beam;
        observation->header.tsamp = options.tsamp > 0 ? options.tsamp : table.tsamp;
        return *observation;
    };
    for (const fs::path& path : tables) {
        const ForeignTable table = read_foreign(path, options.tsamp);
        for (const ForeignRow& row : table.rows) {
            const std::string file = row.file >= 0 ? table.files[row.file] : tables.front().string();
            Observation& observation = observation_of(file, row.beam, table);
            if (observation.rows.empty() && row.mjd > 0) {
                observation.header.start = epoch_of(row.mjd);
                observation.header.start.seconds -= row.time_s;
            }
            observation.rows.push_back(row);
        }
    }
    if (observations.empty()) observation_of(tables.front().string(), 0, {});

    const bool one_file = observations.begin()->first.first == observations.rbegin()->first.first;
    std::vector<Job> jobs;
    for (const auto& [key, observation] : observations) {
        std::string name = one_file ? stem : fs::path(key.first).stem().string();
        if (one_file && observations.size() > 1) name += fmt::format("-beam{:02}", key.second);
        jobs.push_back({key.first, name, [&options, observation](const Slot& slot) {
                            replay_table(std::move(*observation), options, slot);
                        }});
    }
    return jobs;
}

}  // namespace hd
