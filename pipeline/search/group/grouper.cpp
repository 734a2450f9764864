// The groups are defined by a process that the caller's calls cannot influence: at each tick, label the hits that
// have arrived, and cut the groups that are past the horizon. Returning a group between ticks changes nothing, since
// no later hit touches it and no other hit's chain leads into it.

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
    // A hit can stay open for a whole sweep, and is labelled again at every tick.
    tick_ = std::max({reach, std::min(limits_.dm_max * limits_.delay_max / 32, 0.25), 1e-3});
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

/// Moves the groups that are certain at `now`, and with `cut` those past the horizon, out of the open hits.
void Grouper::settle(double now, bool cut, std::vector<Group>& groups) {
    const double cut_before = cut ? now - horizon_ : -infinity;
    const auto is_due = [&](const Hit& hit) { return last_neighbour(hit) < now || end(hit) < cut_before; };
    if (std::ranges::none_of(open_, is_due)) return;
    auto labels = label(open_, tolerances_, method_ == GroupMethod::snr ? Labelling::snr : Labelling::min_label,
                        device_for(open_.size(), device_));

    struct Tally {
        const Hit* best = nullptr;
        std::int64_t members = 0;
        double first_end = infinity;
    };
    const auto count_members = [&] {
        std::vector<Tally> tallies(open_.size());
        for (std::size_t i = 0; i < open_.size(); ++i) {
            Tally& tally = tallies[labels[i]];
            if (tally.members == 0 || open_[i].snr > tally.best->snr) tally.best = &open_[i];
            tally.members += shares_[i].members;
            tally.first_end = std::min(tally.first_end, shares_[i].first_end);
        }
        return tallies;
    };
    auto tallies = count_members();
    std::vector<bool> certain(open_.size(), true);  // [label]
    for (std::size_t i = 0; i < open_.size(); ++i) {
        if (last_neighbour(open_[i]) >= now) certain[labels[i]] = false;
    }

    const bool divides = method_ == GroupMethod::dbscan || method_ == GroupMethod::kmeans;
    if (divides) {
        // Only a stretch that is complete, or of which some part may have to be cut, is divided.
        std::map<std::int32_t, std::vector<std::int32_t>> stretches;
        for (std::int32_t i = 0; i < std::ssize(open_); ++i) {
            const Tally& tally = tallies[labels[i]];
            if (tally.members > 1 && (certain[labels[i]] || tally.first_end < cut_before))
                stretches[labels[i]].push_back(i);
        }
        for (const auto& [name, members] : stretches) {
            std::vector<Hit> hits(members.size());
            std::ranges::transform(members, hits.begin(), [&](std::int32_t i) { return open_[i]; });
            const auto parts = divide_stretch(hits, method_, tolerances_, device_);
            for (std::size_t j = 0; j < members.size(); ++j) {
                labels[members[j]] = members[parts[j]];
                certain[members[j]] = certain[name];
            }
        }
        tallies = count_members();
    }

    // One pulse's hits can end a whole sweep apart, so only a member older than that shows a chain that keeps rising.
    const double longest = limits_.dm_max * limits_.delay_max + horizon_;
    std::vector<bool> stays(open_.size(), false);
    for (std::size_t i = 0; i < open_.size(); ++i) {
        const Tally& tally = tallies[labels[i]];
        if (certain[labels[i]] || std::min(end(*tally.best), tally.first_end + longest) < cut_before) {
            if (tally.best == &open_[i]) groups.push_back({open_[i], tally.members});
        } else if (divides && end(open_[i]) < cut_before) {
            // A later division might make this hit the best of a group, too late. It is merged into its best hit.
            Share& share = shares_[tally.best - open_.data()];
            share = {share.members + shares_[i].members, tally.first_end};
        } else {
            stays[i] = true;
        }
    }
    std::size_t kept = 0;
    for (std::size_t i = 0; i < open_.size(); ++i) {
        if (!stays[i]) continue;
        open_[kept] = open_[i];
        shares_[kept++] = shares_[i];
    }
    open_.resize(kept);
    shares_.resize(kept);
}

std::vector<Group> Grouper::close(double complete_until) {
    if (std::isnan(complete_until)) throw ConfigError("Cannot close groups up to NaN. Give a time, or infinity.");
    std::vector<Group> groups;
    if (complete_until <= complete_) return groups;
    const auto arrived =
        std::ranges::partition(waiting_, [&](const Hit& hit) { return arrival(hit) >= complete_until; });
    std::ranges::sort(arrived, arrives_first);
    auto next = arrived.begin();
    const auto admit = [&](double now) {
        for (; next != arrived.end() && arrival(*next) < now; ++next) {
            open_.push_back(*next);
            shares_.push_back({1, end(*next)});
        }
    };
    while (!open_.empty() || next != arrived.end()) {
        // Skip the ticks at which no hit is old enough for its group to be cut.
        double first_end = next != arrived.end() ? arrival(*next) : infinity;
        for (const Hit& hit : open_) first_end = std::min(first_end, end(hit));
        const double after = std::max(complete_, first_end + horizon_);
        double count = std::floor(after / tick_) - 1;
        while (count * tick_ <= after) ++count;
        if (count * tick_ > complete_until) break;
        complete_ = count * tick_;
        admit(complete_);
        settle(complete_, true, groups);
    }
    complete_ = complete_until;
    admit(complete_);
    waiting_.erase(arrived.begin(), arrived.end());
    settle(complete_, false, groups);
    std::ranges::sort(groups, {}, [](const Group& group) { return fields(group.best); });
    return groups;
}

double Grouper::earliest_end() const {
    double earliest = complete_;
    for (const auto* hits : {&open_, &waiting_}) {
        for (const Hit& hit : *hits) earliest = std::min(earliest, end(hit));
    }
    return std::max(earliest, complete_ - lag());
}

double Grouper::earliest_open() const {
    double earliest = open_.empty() ? complete_ : std::min(complete_, arrival(open_.front()));
    for (const Hit& hit : waiting_) earliest = std::min(earliest, arrival(hit));
    return earliest;
}

}  // namespace hd
