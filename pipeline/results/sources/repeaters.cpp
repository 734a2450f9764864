// Bursts that agree in DM and position are gathered into sources. A source repeats if the other bursts around it are
// too sparse to have come so close together by chance.

#include "pipeline/results/sources/repeaters.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "pipeline/results/sources/dm_match.hpp"

namespace hd {
namespace {

using Members = std::vector<std::size_t>;

/// Bursts closer in time than this are one: its parts, or the same in another beam.
constexpr double one_burst_s = 0.1;
/// A source is compared with the bursts within this much of its DM, plus half of it.
constexpr double least_reach = 100;
/// Their density is taken from this many of the nearest, since it changes with DM.
constexpr std::size_t nearest_others = 10;
/// The most sources as close-knit as a repeater that chance may be expected to make of them.
constexpr double most_by_chance = 0.1;
/// The same among more than nearest_others, whose density is only an estimate and may have a slope.
constexpr double most_by_chance_in_crowd = 0.01;

/// Tells which places are within a radius of each other.
class SkyGrid {
public:
    SkyGrid(std::span<const Place> places, double radius_deg) : places_(places), radius_deg_(radius_deg) {}

    /// A cube of the space around the unit sphere.
    using Cell = std::array<std::int64_t, 3>;

    /// The place's own cell, and then any others that may hold places near it.
    [[nodiscard]] std::vector<Cell> cells_around(std::size_t place) const {
        const auto& [pointing, target] = places_[place];
        if (!pointing) return {Cell{std::numeric_limits<std::int64_t>::max(), static_cast<std::int64_t>(target), 0}};
        Cell own{};
        std::ranges::transform(*pointing, own.begin(), [&](double x) {
            return static_cast<std::int64_t>(std::floor(x / (radius_deg_ * radians_per_degree)));
        });
        std::vector<Cell> cells;
        for (const int x : {0, -1, 1}) {
            for (const int y : {0, -1, 1}) {
                for (const int z : {0, -1, 1}) cells.push_back({own[0] + x, own[1] + y, own[2] + z});
            }
        }
        return cells;
    }

    /// For places in cells around each other.
    [[nodiscard]] bool are_near(std::size_t one, std::size_t other) const {
        const auto& a = places_[one].pointing;
        const auto& b = places_[other].pointing;
        return one == other || !a || !b || separation_deg(*a, *b) <= radius_deg_;
    }

private:
    std::span<const Place> places_;
    double radius_deg_;
};

/// Bursts by position and DM.
class DetectionIndex {
public:
    DetectionIndex(const SkyGrid& sky, std::span<const Detection> bursts) : sky_(sky), bursts_(bursts) {}

    void add(std::size_t i) { cell_of(i).emplace(bursts_[i].dm, i); }
    void remove(std::size_t i) { cell_of(i).erase({bursts_[i].dm, i}); }

    /// Those near the place of `centre`, and within `reach` of its DM.
    [[nodiscard]] Members around(const Detection& centre, double reach) const {
        Members near;
        for (const SkyGrid::Cell& cell : sky_.cells_around(centre.place)) {
            const auto found = cells_.find(cell);
            if (found == cells_.end()) continue;
            auto next = found->second.lower_bound({centre.dm - reach, 0});
            for (; next != found->second.end() && next->first <= centre.dm + reach; ++next) {
                if (sky_.are_near(centre.place, bursts_[next->second].place)) near.push_back(next->second);
            }
        }
        return near;
    }

private:
    using ByDm = std::set<std::pair<double, std::size_t>>;

    ByDm& cell_of(std::size_t i) { return cells_[sky_.cells_around(bursts_[i].place).front()]; }

    const SkyGrid& sky_;
    std::span<const Detection> bursts_;
    std::map<SkyGrid::Cell, ByDm> cells_;
};

bool agree_in_dm(const Detection& one, const Detection& other) {
    const double drift = (one.dm > other.dm ? one : other).dm_drift;
    return std::abs(one.dm - other.dm) <= dm_tolerance(one.dm, std::hypot(one.dm_error, other.dm_error)) + drift;
}

/// In their order, each burst joins the earlier leader that matches it best, or becomes one. Only leaders are joined,
/// so no chain of faint events can tie two DMs or two places together. A named burst joins only its namesakes.
std::vector<Members> gather(const SkyGrid& sky, std::span<const Detection> bursts, const Members& order) {
    std::vector<Members> groups;
    std::map<std::size_t, std::size_t> group_of_leader, group_of_name;
    DetectionIndex leaders(sky, bursts);
    for (const std::size_t i : order) {
        const Detection& own = bursts[i];
        std::size_t group = groups.size();
        if (own.name > 0) {
            group = group_of_name.try_emplace(own.name, group).first->second;
        } else {
            double least = HUGE_VAL;
            const double reach = dm_tolerance(own.dm, HUGE_VAL) + most_dm_drift(own.dm);
            for (const std::size_t leader : leaders.around(own, reach)) {
                const double apart = std::abs(own.dm - bursts[leader].dm);
                if (apart >= least || !agree_in_dm(own, bursts[leader])) continue;
                least = apart;
                group = group_of_leader.at(leader);
            }
        }
        if (group == groups.size()) {
            groups.emplace_back();
            group_of_leader[i] = group;
            leaders.add(i);
        }
        groups[group].push_back(i);
    }
    return groups;
}

/// The first member, with the median DM, error and drift of all.
Detection typical(std::span<const Detection> bursts, Members members) {
    Detection burst = bursts[members.front()];
    const auto middle = members.begin() + std::ssize(members) / 2;
    for (const auto field : {&Detection::dm, &Detection::dm_error, &Detection::dm_drift}) {
        std::ranges::nth_element(members, middle, {}, [&](std::size_t i) { return bursts[i].*field; });
        burst.*field = bursts[*middle].*field;
    }
    return burst;
}

/// The indices of the bursts: the named first, and then from the greatest `weight` down.
Members in_order(std::span<const Detection> bursts, const auto& weight) {
    Members order(bursts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t i) { return std::pair(bursts[i].name > 0, weight(i)); });
    return order;
}

/// The bursts with the surest DMs lead, but one may still be so far off that a second leader gets part of its source.
/// So the groups are gathered in their turn. The largest sources come first.
std::vector<Members> find_sources(const SkyGrid& sky, std::span<const Detection> bursts) {
    const auto sureness = [&](std::size_t i) {
        return std::pair(-(dm_tolerance(0, bursts[i].dm_error) + bursts[i].dm_drift), bursts[i].snr);
    };
    const auto groups = gather(sky, bursts, in_order(bursts, sureness));
    std::vector<Detection> centres;
    centres.reserve(groups.size());
    for (const Members& group : groups) centres.push_back(typical(bursts, group));
    std::vector<Members> sources;
    for (const Members& own :
         gather(sky, centres, in_order(centres, [&](std::size_t i) { return groups[i].size(); }))) {
        Members& source = sources.emplace_back();
        for (const std::size_t group : own) source.insert(source.end(), groups[group].begin(), groups[group].end());
    }
    std::ranges::stable_sort(sources, std::greater{}, &Members::size);
    return sources;
}

/// How far in DM each separate burst is from the centre, in rising order. None is taken to be nearer than can be told.
std::vector<double> offsets_of(std::span<const Detection> bursts, const Members& source, const Detection& centre) {
    std::vector<std::pair<double, double>> offsets_and_times;
    for (const std::size_t i : source) {
        const Detection& own = bursts[i];
        const double resolution = own.dm_error > 0 ? own.dm_error : dm_tolerance(own.dm, 0) / 2;
        offsets_and_times.emplace_back(std::max(std::abs(own.dm - centre.dm), resolution), own.time_s);
    }
    std::ranges::sort(offsets_and_times);
    std::vector<double> offsets;
    std::set<double> times;
    for (const auto& [offset, time_s] : offsets_and_times) {
        const auto next = times.lower_bound(time_s - one_burst_s);
        if (next != times.end() && *next <= time_s + one_burst_s) continue;
        times.insert(time_s);
        offsets.push_back(offset);
    }
    return offsets;
}

// One burst marks the centre. If the n others in a range of DM around it were spread evenly, the chance that k or more
// lie in a share f of that range would be I_f(k, n - k + 1). Each k is a try, and so is each burst nearby.
bool is_beyond_chance(const Detection& centre, std::span<const double> offsets, std::vector<double> others,
                      double reach) {
    const auto tries = static_cast<double>(offsets.size() - 1) * static_cast<double>(others.size() + 1);
    const bool crowded = others.size() > nearest_others;
    if (crowded) {
        std::ranges::nth_element(others, others.begin() + nearest_others);
        reach = others[nearest_others];
        others.resize(nearest_others);
    }
    const auto length = [&](double offset) { return offset + std::clamp(centre.dm, 0.0, offset); };
    const auto within = std::ranges::lower_bound(offsets, reach) - offsets.begin() - 1;
    const auto n = static_cast<double>(within + std::ssize(others));
    for (auto k = within; k > 0; --k) {
        const auto count = static_cast<double>(k);
        const double chance = boost::math::ibeta(count, n - count + 1, length(offsets[k]) / length(reach));
        if (tries * chance <= (crowded ? most_by_chance_in_crowd : most_by_chance)) return true;
    }
    return false;
}

}  // namespace

std::vector<std::int64_t> find_repeaters(std::span<const Place> places, std::span<const Detection> bursts,
                                         double radius_deg) {
    const SkyGrid sky(places, radius_deg);
    DetectionIndex unexplained(sky, bursts);
    for (std::size_t i = 0; i < bursts.size(); ++i) unexplained.add(i);
    std::map<std::size_t, Members> repeaters;  // by their first bursts
    for (const Members& source : find_sources(sky, bursts)) {
        const Detection centre = typical(bursts, source);
        const std::vector<double> offsets = offsets_of(bursts, source, centre);
        if (offsets.size() < 2) continue;
        for (const std::size_t i : source) unexplained.remove(i);
        const double reach = least_reach + std::abs(centre.dm) / 2;
        std::vector<double> others;
        for (const std::size_t i : unexplained.around(centre, reach))
            others.push_back(std::abs(bursts[i].dm - centre.dm));
        if (is_beyond_chance(centre, offsets, std::move(others), reach)) {
            repeaters[std::ranges::min(source)] = source;
        } else {
            for (const std::size_t i : source) unexplained.add(i);
        }
    }
    std::vector<std::int64_t> numbers(bursts.size());
    std::int64_t count = 0;
    for (const auto& [first, source] : repeaters) {
        ++count;
        for (const std::size_t i : source) numbers[i] = count;
    }
    return numbers;
}

}  // namespace hd
