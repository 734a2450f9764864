#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "hd/device.hpp"
#include "hd/hit.hpp"

namespace hd {

/// The first two are those of hd::label. The others divide each connected stretch of hits, in time, DM and width
/// scaled by the tolerances.
enum class GroupMethod : std::uint8_t { snr, min_label, dbscan, kmeans };

/// Reads "snr", "min-label", "dbscan" or "kmeans". Throws ConfigError for any other name.
GroupMethod parse_group_method(std::string_view name);

struct Group {
    Hit best;  ///< the brightest member
    std::int64_t members = 0;

    friend bool operator==(const Group&, const Group&) = default;
};

/// Bounds on every hit of a stream. They decide how long a group must wait for more.
struct GroupLimits {
    double width_max = 0;  ///< s
    double dm_max = 0;
    double delay_max = 0;  ///< the delay of the bottom of the whole band
    /// No two bands that overlap share less delay than this. With 0, hits from sub-bands wait longer than they need.
    double least_overlap = 0;
};

/// Groups an endless stream of hits in bounded memory. One thread at a time may use it.
///
/// A hit's *arrival* is time + dm * delay_bottom, when its sweep leaves its own band. Its *end* is
/// time + dm * delay_max, when the sweep leaves the whole band. A hit from an upper sub-band waits for its end,
/// because the same pulse's hits in lower bands arrive only then.
///
/// A group is returned as soon as no later hit can join or change it. Where hits never pause it is cut instead, at
/// fixed absolute times, within lag() of the end of its best hit. The groups depend neither on how the hits are split
/// over calls, nor on their order, nor on the device.
class Grouper {
public:
    /// Throws ConfigError for tolerances or limits that cannot work.
    Grouper(GroupMethod method, const Tolerances& tolerances, Device device, const GroupLimits& limits);

    /// `hits` is in host memory. Throws InputError, and takes none of them, if one is not finite, is outside the
    /// limits, or arrives more than its width earlier than close() was promised.
    void add(std::span<const Hit> hits);

    /// Takes the promise that no hit still to come arrives before `complete_until`, and returns the groups that this
    /// settles, in order of their best hits' times. Infinity returns all that are left.
    std::vector<Group> close(double complete_until);

    /// No best hit that is still to be returned arrives before this.
    [[nodiscard]] double earliest_open() const;

    /// No best hit that is still to be returned ends before this.
    [[nodiscard]] double earliest_end() const;

    /// s. close(t) returns every group whose best hit ends at or before t - lag().
    [[nodiscard]] double lag() const { return horizon_ + tick_; }

private:
    /// A hit that has arrived, and what it stands for: itself, and any that were merged into it.
    struct Open {
        Hit hit;
        std::int64_t members;
        double first_end;
        bool follows = false;  ///< it can never be the best of its group
    };

    [[nodiscard]] double end(const Hit& hit) const;
    [[nodiscard]] double last_neighbour(const Hit& hit) const;
    [[nodiscard]] double longest() const { return limits_.dm_max * limits_.delay_max + horizon_; }
    [[nodiscard]] bool is_due(const Open& open, double now) const;
    [[nodiscard]] std::vector<std::int32_t> labels_of(std::span<const Open> open, bool by_snr) const;
    [[nodiscard]] std::vector<std::vector<Open>> separate_sets() const;
    void settle(std::span<Open>& all, double now, bool cut, std::vector<Group>& groups) const;
    void advance(std::vector<Open>& set, double until, std::vector<Group>& groups) const;

    GroupMethod method_;
    Tolerances tolerances_;
    Device device_;
    GroupLimits limits_;
    double horizon_;  ///< at a tick, a group is cut if its best hit ended this long ago
    double tick_;     ///< ticks are the multiples of this
    double complete_ = -std::numeric_limits<double>::infinity();
    std::vector<Open> open_;    ///< arrived before complete_
    std::vector<Hit> waiting_;  ///< hits that are not open yet
};

}  // namespace hd
