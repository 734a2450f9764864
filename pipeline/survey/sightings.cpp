#include "pipeline/survey/sightings.hpp"

#include <limits>
#include <numeric>

#include "pipeline/input/checks.hpp"

namespace hd {
namespace {

constexpr std::size_t none = std::numeric_limits<std::size_t>::max();
/// Sightings closer in time than this are one burst: its parts, or the same in another beam.
constexpr double one_burst_s = 0.1;

/// A cube of the space around the unit sphere.
using Cell = std::array<std::int64_t, 3>;

/// The cell of a direction, and then those around it.
std::vector<Cell> cells_around(const Direction& direction, double size) {
    const auto index = [&](int axis) { return static_cast<std::int64_t>(std::floor(direction[axis] / size)); };
    std::vector<Cell> cells;
    for (const int x : {0, -1, 1}) {
        for (const int y : {0, -1, 1}) {
            for (const int z : {0, -1, 1}) cells.push_back({index(0) + x, index(1) + y, index(2) + z});
        }
    }
    return cells;
}

}  // namespace

Identity identity_of(std::span<const Identity> identities, std::int64_t id) {
    const auto found = std::ranges::lower_bound(identities, id, {}, &Identity::id);
    return found != identities.end() && found->id == id ? *found : Identity{.id = id};
}

void Sightings::begin(const Header& header) {
    const std::size_t own = observations_.size();
    const std::size_t target =
        header.source_name.empty() ? own : targets_.try_emplace(header.source_name, own).first->second;
    observations_.push_back({pointing_of(header), target, header.start});
}

void Sightings::add(const Candidate& c, const std::string& known) {
    const bool accepted = c.reason.empty();
    if (!accepted && known.empty()) return;
    const std::string* name = nullptr;
    if (!known.empty()) {
        auto& [key, first] = *names_.try_emplace(known, none).first;
        if (accepted && first == none) first = sightings_.size();
        name = &key;
    }
    sightings_.push_back({observations_.size() - 1, c.id, c.time_s, c.dm, c.dm_error, c.snr, name, accepted});
}

void Sightings::add(const Header& header, std::span<const Candidate> candidates, std::span<const Identity> names) {
    begin(header);
    for (const Candidate& candidate : candidates) add(candidate, identity_of(names, candidate.id).known);
}

// From the brightest down, whose DM is the surest, each joins the leader nearest in DM or becomes one. Only leaders
// are joined, so no chain of faint events can tie two DMs or two places together.
std::vector<std::size_t> Sightings::find_leaders(double radius_deg) const {
    std::vector<std::size_t> leaders(sightings_.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    std::vector<std::size_t> order = leaders;
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return sightings_[i].snr; });
    std::map<Cell, std::multimap<double, std::size_t>> by_cell_and_dm;
    for (const std::size_t i : order) {
        const Sighting& own = sightings_[i];
        if (!own.accepted) continue;
        if (own.known != nullptr) {
            leaders[i] = names_.at(*own.known);
            continue;
        }
        const Observation& observation = observations_[own.observation];
        const std::vector<Cell> cells =
            observation.pointing
                ? cells_around(*observation.pointing, radius_deg * radians_per_degree)
                : std::vector{Cell{std::numeric_limits<std::int64_t>::max(), std::int64_t(observation.target), 0}};
        const double reach = dm_tolerance(own.dm, HUGE_VAL);
        double least = HUGE_VAL;
        for (const Cell& cell : cells) {
            const auto found = by_cell_and_dm.find(cell);
            if (found == by_cell_and_dm.end()) continue;
            const auto end = found->second.upper_bound(own.dm + reach);
            for (auto next = found->second.lower_bound(own.dm - reach); next != end; ++next) {
                const Sighting& other = sightings_[next->second];
                const double apart = std::abs(own.dm - other.dm);
                if (apart >= least || apart > dm_tolerance(own.dm, std::hypot(own.dm_error, other.dm_error))) continue;
                if (observation.pointing &&
                    separation_deg(*observation.pointing, *observations_[other.observation].pointing) > radius_deg)
                    continue;
                least = apart;
                leaders[i] = next->second;
            }
        }
        if (leaders[i] == i) by_cell_and_dm[cells.front()].emplace(own.dm, i);
    }
    return leaders;
}

std::vector<std::vector<Identity>> Sightings::identify(double radius_deg) const {
    const std::vector<std::size_t> leaders = find_leaders(radius_deg);
    std::vector<bool> repeats(sightings_.size());
    for (std::size_t i = 0; i < sightings_.size(); ++i) {
        const Sighting& own = sightings_[i];
        const Sighting& leader = sightings_[leaders[i]];
        const double starts_s =
            input::seconds_between(observations_[leader.observation].start, observations_[own.observation].start);
        if (std::abs(starts_s + own.time_s - leader.time_s) > one_burst_s) repeats[leaders[i]] = true;
    }
    std::vector<std::vector<Identity>> identities(observations_.size());
    std::vector<std::int64_t> numbers(sightings_.size());
    std::int64_t count = 0;
    for (std::size_t i = 0; i < sightings_.size(); ++i) {
        const Sighting& own = sightings_[i];
        std::int64_t& number = numbers[leaders[i]];
        if (repeats[leaders[i]] && number == 0) number = ++count;
        if (number > 0 || own.known != nullptr)
            identities[own.observation].push_back({own.id, own.known != nullptr ? *own.known : "", number});
    }
    return identities;
}

}  // namespace hd
