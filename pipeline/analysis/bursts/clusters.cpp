#include "pipeline/analysis/bursts/clusters.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/results/sources/dm_match.hpp"

namespace hd::bursts {
namespace {

/// A candidate's width is only that of a boxcar, so a cluster reaches further than a burst.
constexpr double cluster_widths = burst_widths + 2;
/// A pulsar of long duty would else be one cluster.
constexpr std::size_t most_members = 12;
/// The data around a cluster are read this far. What is much wider than it is left to the baseline.
constexpr double neighbour_widths = 40, widest_neighbour = 4;

}  // namespace

double middle_mhz(const Candidate& candidate, const Header& header) {
    return candidate.freq_high_mhz > 0 ? (candidate.freq_low_mhz + candidate.freq_high_mhz) / 2
                                       : header.freq_mhz[header.channels() / 2];
}

double time_along(const Candidate& candidate, double dm, const Header& header) {
    const double top_mhz = std::ranges::max(header.freq_mhz);
    return candidate.time_s + (candidate.dm - dm) * delay_per_dm(middle_mhz(candidate, header), top_mhz);
}

double width_of(const Candidate& candidate, const Header& header) { return std::fmax(candidate.width_s, header.tsamp); }

std::vector<Cluster> find_clusters(std::vector<Candidate> candidates, const Header& header) {
    std::ranges::stable_sort(candidates, {}, &Candidate::time_s);
    const auto [low_mhz, top_mhz] = std::ranges::minmax(header.freq_mhz);
    const double sweep = delay_per_dm(low_mhz, top_mhz), span = span_mhz(header);
    double least_dm = HUGE_VAL, most_dm = -HUGE_VAL;
    for (const Candidate& c : candidates)
        std::tie(least_dm, most_dm) = std::pair(std::min(least_dm, c.dm), std::max(most_dm, c.dm));
    const auto place = [&](double time_s) {
        return static_cast<std::size_t>(std::ranges::lower_bound(candidates, time_s, {}, &Candidate::time_s) -
                                        candidates.begin());
    };

    std::vector<std::size_t> by_snr(candidates.size());
    std::iota(by_snr.begin(), by_snr.end(), 0);
    std::ranges::stable_sort(by_snr, std::greater(), [&](std::size_t i) { return candidates[i].snr; });
    std::vector<bool> taken(candidates.size());
    std::vector<Cluster> clusters;
    for (const std::size_t brightest : by_snr) {
        if (taken[brightest]) continue;
        const Candidate& lead = candidates[brightest];
        const double reach_s = neighbour_widths * width_of(lead, header) + 256 * header.tsamp;
        const std::size_t first = place(lead.time_s - reach_s - (most_dm - lead.dm) * sweep);
        const std::size_t end = place(lead.time_s + reach_s + (lead.dm - least_dm) * sweep);
        std::vector members = {brightest};
        taken[brightest] = true;
        for (std::size_t m = 0; m < members.size(); ++m) {
            const Candidate& own = candidates[members[m]];
            for (std::size_t i = first; i < end && members.size() < most_members; ++i) {
                const Candidate& other = candidates[i];
                if (taken[i] || std::min(dm_mismatch(other, lead.dm, span), dm_mismatch(lead, other.dm, span)) > 1)
                    continue;
                const double dm = std::min(own.dm, other.dm);
                const double apart_s = std::abs(time_along(own, dm, header) - time_along(other, dm, header));
                if (apart_s > cluster_widths * std::max(width_of(own, header), width_of(other, header))) continue;
                taken[i] = true;
                members.push_back(i);
            }
        }
        Cluster& cluster = clusters.emplace_back();
        for (std::size_t i = first; i < end; ++i) {
            const bool is_member = std::ranges::count(members, i) > 0;
            if (is_member || candidates[i].width_s < widest_neighbour * width_of(lead, header))
                (is_member ? cluster.members : cluster.neighbours).push_back(candidates[i]);
        }
        std::ranges::stable_sort(cluster.members, std::greater(), &Candidate::snr);
    }
    std::ranges::stable_sort(clusters, {}, [](const Cluster& cluster) { return cluster.members.front().time_s; });
    return clusters;
}

}  // namespace hd::bursts
