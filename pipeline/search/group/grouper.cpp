// The groups are defined by a process that the caller's calls cannot influence: at each tick, label the hits that
// have arrived, and cut the groups that are past the horizon. Returning a group between ticks changes nothing, since
// no later hit touches it and no other hit's chain leads into it. Hits that are not connected never affect each
// other, so each connected set goes through the ticks by itself, and skips those at which it has nothing to cut.

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "hd/error.hpp"
#include "hd/group.hpp"
#include "hd/label.hpp"
#include "kernels/group/checks.hpp"
#include "kernels/group/coincide.hpp"
#include "pipeline/search/group/stretch.hpp"

namespace hd {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

auto fields(const Hit& hit) { return std::tie(hit.time, hit.dm, hit.width, hit.snr, hit.delay_top, hit.delay_bottom); }

/// A total order, so that ties in S/N fall the same way however the hits came.
bool arrives_first(const Hit& a, const Hit& b) {
    return arrival(a) != arrival(b) ? arrival(a) < arrival(b) : fields(a) < fields(b);
}

/// Rounds the limits as a hit's values are rounded, so that a hit at a limit is within it.
GroupLimits checked(const GroupLimits& limits) {
    const auto [width, dm, delay, overlap] = limits;
    if (!(width >= 1e-12 && dm >= 0 && delay >= 0 && overlap >= 0 && width + dm + delay + overlap <= 1e12)) {
        throw ConfigError(
            fmt::format("Cannot group hits up to a width of {} s, a DM of {} and a delay of {}, in bands that overlap "
                        "by {}. Use a width above 0, and finite values that are not negative.",
                        width, dm, delay, overlap));
    }
    const auto rounded = [](double value) { return std::max<double>(value, static_cast<float>(value)); };
    return {rounded(width), rounded(dm), rounded(delay), overlap};
}

}  // namespace

GroupMethod parse_group_method(std::string_view name) {
    constexpr std::array<std::string_view, 4> names{"snr", "min-label", "dbscan", "kmeans"};
    const auto* found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<GroupMethod>(found - names.begin());
    throw ConfigError(
        fmt::format("group = '{}' is not a way of grouping. Use snr, min-label, dbscan or kmeans.", name));
}

Grouper::Grouper(GroupMethod method, const Tolerances& tolerances, Device device, const GroupLimits& limits)
    : method_(method), tolerances_(tolerances), device_(device), limits_(checked(limits)) {
    group::check_tolerances(tolerances);
    const double reach = (tolerances_.time + 0.5 * tolerances_.dm) * limits_.width_max;
    horizon_ = 2 * reach;
    tick_ = std::max(reach, 1e-3);
}

double Grouper::end(const Hit& hit) const { return hit.time + std::max(hit.dm, 0.0F) * limits_.delay_max; }

/// The latest arrival of a hit that coincides with this one. The other's sweep may be late at the middle of the
/// shared band, lose more on its way to the bottom of that, and go on losing at the same rate in the band below.
double Grouper::last_neighbour(const Hit& hit) const {
    const double wider = std::min(double{tolerances_.width} * hit.width, limits_.width_max);
    double dm_step = limits_.dm_max - hit.dm;
    if (limits_.least_overlap > 0) dm_step = std::min(dm_step, tolerances_.dm * wider / limits_.least_overlap);
    const double wait =
        (tolerances_.time + 0.5 * tolerances_.dm) * wider + dm_step * (limits_.delay_max - hit.delay_bottom);
    const double rounding = 1e-5 * wait + 1e-15 * std::abs(hit.time);
    return end(hit) + wait + rounding;
}

void Grouper::add(std::span<const Hit> hits) {
    for (const Hit& hit : hits) {
        if (!is_sound(hit)) throw group::unsound(hit, &hit - hits.data());
        if (hit.width > limits_.width_max || std::abs(hit.dm) > limits_.dm_max || hit.delay_top < 0 ||
            hit.delay_bottom > limits_.delay_max) {
            throw InputError(fmt::format(
                "The hit at {} s (width {} s, DM {}, delays {} to {}) is outside the limits of grouping (width {} s, "
                "DM {}, delays 0 to {}). Raise the limits.",
                hit.time, hit.width, hit.dm, hit.delay_top, hit.delay_bottom, limits_.width_max, limits_.dm_max,
                limits_.delay_max));
        }
        if (arrival(hit) + hit.width < complete_) {
            throw InputError(fmt::format(
                "A hit arrives at {} s, but groups were closed up to {} s. Add hits before closing past them.",
                arrival(hit), complete_));
        }
    }
    waiting_.insert(waiting_.end(), hits.begin(), hits.end());
}

/// Whether its group may be certain, or past the horizon, by `now`.
bool Grouper::is_due(const Open& open, double now) const {
    return last_neighbour(open.hit) < now || std::min(end(open.hit), open.first_end + longest()) < now - horizon_;
}

std::vector<std::int32_t> Grouper::labels_of(std::span<const Open> open, bool by_snr) const {
    if (open.size() == 1) return {0};
    std::vector<Hit> hits(open.size());
    std::ranges::transform(open, hits.begin(), &Open::hit);
    const Labelling labelling = by_snr ? Labelling::snr : Labelling::min_label;
    return where_best(hits.size(), device_, [&](Device where) { return label(hits, tolerances_, labelling, where); });
}

/// Of the hits that have arrived by `now`, takes out the groups that are certain, and with `cut` those past the
/// horizon.
void Grouper::settle(std::span<Open>& all, double now, bool cut, std::vector<Group>& groups) const {
    const double cut_before = cut ? now - horizon_ : -infinity;
    const std::span open(all.begin(),
                         std::ranges::lower_bound(all, now, {}, [](const Open& one) { return arrival(one.hit); }));
    auto labels = labels_of(open, method_ == GroupMethod::snr);

    struct Tally {
        Open* best = nullptr;
        std::int64_t members = 0;
        double first_end = infinity;
    };
    const auto count_members = [&] {
        std::vector<Tally> tallies(open.size());
        for (std::size_t i = 0; i < open.size(); ++i) {
            Tally& tally = tallies[labels[i]];
            if (tally.members == 0 || open[i].hit.snr > tally.best->hit.snr) tally.best = &open[i];
            tally.members += open[i].members;
            tally.first_end = std::min(tally.first_end, open[i].first_end);
        }
        return tallies;
    };
    auto tallies = count_members();
    std::vector<bool> certain(open.size(), true);  // [label]
    for (std::size_t i = 0; i < open.size(); ++i) {
        if (last_neighbour(open[i].hit) >= now) certain[labels[i]] = false;
    }

    const bool divides = method_ == GroupMethod::dbscan || method_ == GroupMethod::kmeans;
    if (divides) {
        // Only a stretch that is complete, or of which some part may have to be cut, is divided.
        std::map<std::int32_t, std::vector<std::int32_t>> stretches;
        for (std::int32_t i = 0; i < std::ssize(open); ++i) {
            const Tally& tally = tallies[labels[i]];
            if (tally.members > 1 && (certain[labels[i]] || tally.first_end < cut_before))
                stretches[labels[i]].push_back(i);
        }
        for (const auto& [name, members] : stretches) {
            std::vector<Hit> hits(members.size());
            std::ranges::transform(members, hits.begin(), [&](std::int32_t i) { return open[i].hit; });
            const auto parts = divide_stretch(hits, method_, tolerances_, device_);
            for (std::size_t j = 0; j < members.size(); ++j) {
                labels[members[j]] = members[parts[j]];
                certain[members[j]] = certain[name];
            }
        }
        tallies = count_members();
    }

    // One pulse's hits can end a whole sweep apart, so only a member older than that shows a chain that keeps rising.
    std::vector<bool> stays(open.size(), false);
    for (std::size_t i = 0; i < open.size(); ++i) {
        const Tally& tally = tallies[labels[i]];
        if (certain[labels[i]] || std::min(end(tally.best->hit), tally.first_end + longest()) < cut_before) {
            if (tally.best == &open[i]) groups.push_back({open[i].hit, tally.members});
        } else if (divides && end(open[i].hit) < cut_before) {
            // A later division might make this hit the best of a group, too late. It is merged into its best hit.
            tally.best->members += open[i].members;
            tally.best->first_end = tally.first_end;
        } else {
            stays[i] = true;
            open[i].follows = !divides && tally.best != &open[i];
        }
    }
    std::size_t first = open.size();
    for (std::size_t i = open.size(); i-- > 0;) {
        if (stays[i]) open[--first] = open[i];
    }
    all = all.subspan(first);
}

/// Takes a set of hits through the ticks from complete_ to `until`.
void Grouper::advance(std::vector<Open>& set, double until, std::vector<Group>& groups) const {
    std::ranges::sort(set, arrives_first, &Open::hit);
    std::span<Open> open = set;
    for (double now = complete_; !open.empty();) {
        double first_end = infinity;
        for (const Open& one : open) {
            if (arrival(one.hit) > std::max(first_end, now)) break;
            first_end = std::min({first_end, one.follows ? infinity : end(one.hit), one.first_end + longest()});
        }
        const double after = std::max(now, first_end + horizon_);
        double count = std::floor(after / tick_) - 1;
        while (count * tick_ <= after) ++count;
        now = count * tick_;
        if (now > until) break;
        settle(open, now, true, groups);
    }
    if (std::ranges::any_of(open, [&](const Open& one) { return !one.follows && last_neighbour(one.hit) < until; }))
        settle(open, until, false, groups);
    set.erase(set.begin(), set.end() - std::ssize(open));
}

/// The open hits, in sets that are not connected. A hit is labelled at every tick until its sweep ends, and finding the
/// sets costs as much as a few of those.
std::vector<std::vector<Grouper::Open>> Grouper::separate_sets() const {
    double ticks = 0;
    for (const Open& open : open_) ticks += (end(open.hit) - arrival(open.hit)) / tick_;
    if (ticks < 2 * static_cast<double>(open_.size())) return {open_};
    std::vector<std::vector<Open>> sets;
    std::vector<std::int32_t> places = labels_of(open_, false);  // a label is the index of a set's first hit
    for (std::int32_t i = 0; i < std::ssize(open_); ++i) {
        places[i] = places[i] == i ? static_cast<std::int32_t>(sets.size()) : places[places[i]];
        (places[i] == std::ssize(sets) ? sets.emplace_back() : sets[places[i]]).push_back(open_[i]);
    }
    return sets;
}

std::vector<Group> Grouper::close(double complete_until) {
    if (std::isnan(complete_until)) throw ConfigError("Cannot close groups up to NaN. Give a time, or infinity.");
    std::vector<Group> groups;
    if (complete_until <= complete_) return groups;
    const auto arrived =
        std::ranges::partition(waiting_, [&](const Hit& hit) { return arrival(hit) >= complete_until; });
    for (const Hit& hit : arrived) open_.push_back({hit, 1, end(hit)});
    waiting_.erase(arrived.begin(), arrived.end());

    const auto due = [&](const Open& open) { return is_due(open, complete_until); };
    if (std::ranges::any_of(open_, due)) {
        std::vector<std::vector<Open>> sets = separate_sets();
        std::vector<std::vector<Group>> closed(sets.size());
        tbb::parallel_for(std::size_t{0}, sets.size(), [&](std::size_t i) {
            if (std::ranges::any_of(sets[i], due)) advance(sets[i], complete_until, closed[i]);
        });
        open_.clear();
        for (const auto& set : sets) open_.insert(open_.end(), set.begin(), set.end());
        for (const auto& some : closed) groups.insert(groups.end(), some.begin(), some.end());
    }
    complete_ = complete_until;
    std::ranges::sort(groups, {}, [](const Group& group) { return fields(group.best); });
    return groups;
}

double Grouper::earliest_end() const {
    double earliest = complete_;
    for (const Open& open : open_) earliest = std::min(earliest, end(open.hit));
    for (const Hit& hit : waiting_) earliest = std::min(earliest, end(hit));
    return std::max(earliest, complete_ - lag());
}

double Grouper::earliest_open() const {
    double earliest = complete_;
    for (const Open& open : open_) earliest = std::min(earliest, arrival(open.hit));
    for (const Hit& hit : waiting_) earliest = std::min(earliest, arrival(hit));
    return earliest;
}

}  // namespace hd
