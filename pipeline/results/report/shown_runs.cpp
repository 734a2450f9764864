#include "pipeline/results/report/shown_runs.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "hd/error.hpp"
#include "pipeline/results/report/palette.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd::report {
namespace {

auto place(const Row& row) { return std::pair(row.observation, row.candidate.id); }

auto rank(const Row& row) {
    const float snr = row.candidate.snr;
    return std::tuple(!row.accepted(), std::isnan(snr) ? 0 : -snr, place(row));
}

void keep_first(std::vector<Row>& rows, std::size_t most) {
    if (rows.size() <= most) return;
    std::ranges::nth_element(rows, rows.begin() + static_cast<std::ptrdiff_t>(most), {}, rank);
    rows.resize(most);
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

ShownRuns::ShownRuns(std::span<const std::filesystem::path> stores, std::size_t most_rows) {
    if (stores.empty()) throw ConfigError("There is nothing to show. Name at least one run.");
    SourceLinker linker;
    std::vector<std::vector<Identity>> identities(1);
    bool has_families = false;  // a search that was cut short has none
    for (const std::filesystem::path& path : stores) {
        const Store store(path);
        const Settings settings = store.settings();
        if (observations.empty()) first_settings = settings;
        Summary& summary = observations.emplace_back(sum_up(path, store, settings)).summary;
        std::vector<Candidate> candidates = store.candidates();
        identities.front() = store.identities();
        if (stores.size() > 1) linker.add(store, candidates);
        const std::vector<FamilyMember> members = stores.size() == 1 ? store.families() : std::vector<FamilyMember>();
        has_families = stores.size() == 1 && members.size() == candidates.size();
        for (std::size_t i = 0; i < candidates.size(); ++i) {
            rows.push_back(
                {std::move(candidates[i]), has_families ? members[i] : FamilyMember{}, observations.size() - 1});
            ++(rows.back().accepted() ? summary.accepted : summary.rejected);
            if (rows.size() / 2 > most_rows) keep_first(rows, most_rows);
        }
    }
    keep_first(rows, most_rows);
    if (stores.size() > 1) identities = linker.identify();
    for (Row& row : rows) row.identity = identity_of(identities[row.observation], row.candidate.id);
    if (!has_families) find_families(rows, first_settings);
    std::ranges::sort(rows, {}, rank);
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

Limits ShownRuns::limits() const {
    Limits out{HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL};
    const auto hold = [&](double time_s, double dm) {
        out = {std::min(out.first_s, time_s), std::max(out.end_s, time_s), std::min(out.dm_low, dm),
               std::max(out.dm_high, dm)};
    };
    for (const Observation& observation : observations) {
        if (observation.channels == 0) continue;
        hold(observation.first_s, observation.dm_min);
        hold(observation.end_s, observation.dm_max);
    }
    for (const Row& row : rows) hold(row.candidate.time_s, row.candidate.dm);
    if (out.first_s > out.end_s || out.dm_low > out.dm_high) return {0, 1, 0, 1};
    out.log_dm = out.dm_high > 30 * std::max(out.dm_low, Limits::least_log_dm);
    if (out.log_dm) out.dm_low = std::max(out.dm_low, Limits::least_log_dm);
    return out;
}

}  // namespace hd::report
