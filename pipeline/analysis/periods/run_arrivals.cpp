#include <algorithm>
#include <map>

#include "pipeline/analysis/bursts/clusters.hpp"
#include "pipeline/analysis/periods/arrivals.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/runs.hpp"

namespace hd::periods {
namespace {

/// Observations that follow each other within this time are one session.
constexpr double unbroken_s = 1;

struct Observation {
    Header header;
    Settings settings;
    double first_s = 0, end_s = 0;  ///< from MJD 0
    double searched_s = 0;
    std::vector<Candidate> accepted{};

    /// Whether it could have seen a source that `other` saw.
    [[nodiscard]] bool looks_as(const Observation& other) const {
        const auto own = pointing_of(header), others = pointing_of(other.header);
        if (own && others) return separation_deg(*own, *others) <= settings.source_radius;
        return !header.source_name.empty() && header.source_name == other.header.source_name;
    }
    /// A file without a date begins at MJD 0, like any other without.
    [[nodiscard]] bool is_dated() const { return header.start.mjd > 0; }
};

struct Member {
    std::size_t observation;
    const Candidate* candidate;
};

Observation observation_of(const Store& store, const PeriodOptions& options) {
    const Origin& origin = store.origin();
    const Summary summary = store.summary();
    Observation own{origin.header, store.settings()};
    if (!options.telescope.empty()) own.settings.telescope = options.telescope;
    own.accepted = store.candidates();
    std::erase_if(own.accepted, [](const Candidate& c) { return !c.reason.empty(); });
    own.first_s = seconds_between({}, origin.header.start) +
                  static_cast<double>(origin.extent.first_sample) * origin.header.tsamp;
    own.end_s = own.first_s + summary.seconds_read;
    own.searched_s = summary.seconds_searched;
    if (origin.header.channels() == 0) {  // another tool's table, which does not say how long it searched
        own.searched_s = NAN;
        for (const Candidate& c : own.accepted) own.end_s = std::max(own.end_s, own.first_s + c.time_s);
    }
    return own;
}

/// The times at which a source was watched. Beams that watched it together count once.
class Sessions {
public:
    Sessions(std::span<const Observation> all, std::span<const Member> members, double dm) : session_of(all.size()) {
        const Observation& brightest =
            all[std::ranges::max(members, {}, [](const Member& m) { return m.candidate->snr; }).observation];
        std::vector<bool> saw(all.size());
        for (const Member& member : members) saw[member.observation] = true;
        std::vector<std::size_t> order;
        for (std::size_t i = 0; i < all.size(); ++i) {
            if (saw[i] || (all[i].looks_as(brightest) && dm >= all[i].settings.dm_min && dm <= all[i].settings.dm_max))
                order.push_back(i);
        }
        std::ranges::stable_sort(order, {}, [&](std::size_t i) { return all[i].first_s; });
        double first_s = 0, end_s = -HUGE_VAL;
        for (const std::size_t i : order) {
            const Observation& own = all[i];
            if (own.first_s > end_s + unbroken_s || !own.is_dated()) {
                first_s = end_s = own.first_s;
                lengths_s.push_back(0);
            }
            const double new_s = own.end_s - std::max(own.first_s, end_s);
            if (new_s > 0) searched_s += own.searched_s * new_s / (own.end_s - own.first_s);
            end_s = std::max(end_s, own.end_s);
            lengths_s.back() = end_s - first_s;
            session_of[i] = lengths_s.size() - 1;
        }
    }

    std::vector<std::size_t> session_of;  ///< [observation]
    std::vector<double> lengths_s;        ///< [session]
    double searched_s = 0;
};

/// Every time is taken along one DM, so that a candidate's own error in DM does not move it.
SourceArrivals arrivals_of(const std::string& name, std::span<const Member> members, std::span<const Observation> all) {
    std::vector<float> dms;
    for (const Member& member : members) dms.push_back(static_cast<float>(member.candidate->dm));
    const double dm = median(dms);
    const Sessions sessions(all, members, dm);
    SourceArrivals source{.name = name, .topocentric = true, .searched_s = sessions.searched_s};

    std::vector<std::pair<Arrival, const Candidate*>> found;
    std::map<std::size_t, Astrometry> astrometry;
    for (const auto& [index, candidate] : members) {
        const Header& header = all[index].header;
        const bool has_band = header.channels() > 0;
        const double time_s = has_band ? bursts::time_along(*candidate, dm, header) : candidate->time_s;
        const double delay_s = has_band ? dm * dispersion_constant / square(std::ranges::max(header.freq_mhz)) : 0;
        const std::size_t session = sessions.session_of[index];
        found.push_back(
            {{.time = {header.start.mjd, header.start.seconds + time_s - delay_s},
              .barycentric =
                  astrometry.try_emplace(index, header, all[index].settings).first->second.barycentric(time_s, dm),
              .file = header.file,
              .clock = all[index].is_dated() ? 0 : static_cast<int>(index) + 1,
              .session = session,
              .session_s = sessions.lengths_s[session]},
             candidate});
        source.resolution_s = std::max(source.resolution_s, header.tsamp);
    }
    std::ranges::stable_sort(
        found, {}, [](const auto& one) { return std::pair(one.first.clock, seconds_between({}, one.first.time)); });
    // Candidates that overlap in time are one pulse: in two beams, or in two bands.
    const Candidate* last = nullptr;
    for (auto& [arrival, candidate] : found) {
        const bool same =
            last != nullptr && arrival.clock == source.arrivals.back().clock &&
            seconds_between(source.arrivals.back().time, arrival.time) < (last->width_s + candidate->width_s) / 2;
        if (same && candidate->snr <= last->snr) continue;
        (same ? source.arrivals.back() : source.arrivals.emplace_back()) = std::move(arrival);
        last = candidate;
    }
    return source;
}

}  // namespace

std::vector<SourceArrivals> arrivals_in_runs(std::span<const std::filesystem::path> runs,
                                             const PeriodOptions& options) {
    std::vector<Observation> all;
    SourceLinker linker;
    for (const std::filesystem::path& path : distinct_stores(runs)) {
        const Store store(path);
        linker.add(store, all.emplace_back(observation_of(store, options)).accepted);
    }
    const auto identities = linker.identify();
    std::map<std::int64_t, std::string> names;  // of the repeaters that are known
    for (const auto& own : identities) {
        for (const Identity& identity : own) {
            if (identity.repeater > 0 && !identity.known.empty()) names.try_emplace(identity.repeater, identity.known);
        }
    }
    std::map<std::string, std::vector<Member>> members;
    for (std::size_t i = 0; i < all.size(); ++i) {
        for (const Candidate& candidate : all[i].accepted) {
            const Identity identity = identity_of(identities[i], candidate.id);
            const std::string name = names.contains(identity.repeater) ? names[identity.repeater] : identity.source();
            if (!name.empty()) members[name].push_back({i, &candidate});
        }
    }
    std::vector<SourceArrivals> sources;
    sources.reserve(members.size());
    for (const auto& [name, own] : members) sources.push_back(arrivals_of(name, own, all));
    return sources;
}

}  // namespace hd::periods
