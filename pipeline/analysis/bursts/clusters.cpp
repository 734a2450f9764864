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
/// Members lie within this many widths of the brightest.
constexpr double member_widths = 40;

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

Timeline::Timeline(std::vector<Candidate> candidates, const Header& header)
    : candidates_(std::move(candidates)),
      sweep_(delay_per_dm(std::ranges::min(header.freq_mhz), std::ranges::max(header.freq_mhz))) {
    std::ranges::stable_sort(candidates_, {}, &Candidate::time_s);
    for (const Candidate& c : candidates_) {
        least_dm_ = std::min(least_dm_, c.dm);
        most_dm_ = std::max(most_dm_, c.dm);
    }
}

std::span<const Candidate> Timeline::crossing(double first_s, double end_s, double dm) const {
    const auto place = [&](double time_s) {
        return std::ranges::lower_bound(candidates_, time_s, {}, &Candidate::time_s);
    };
    return {place(first_s - std::max(most_dm_ - dm, 0.0) * sweep_),
            place(end_s + std::max(dm - least_dm_, 0.0) * sweep_)};
}

std::vector<Cluster> find_clusters(const Timeline& timeline, const Header& header) {
    const std::span<const Candidate> candidates = timeline.all();
    const double span = span_mhz(header);
    std::vector<std::size_t> by_snr(candidates.size());
    std::iota(by_snr.begin(), by_snr.end(), 0);
    std::ranges::stable_sort(by_snr, std::greater(), [&](std::size_t i) { return candidates[i].snr; });
    std::vector<bool> taken(candidates.size());
    std::vector<Cluster> clusters;
    for (const std::size_t brightest : by_snr) {
        if (taken[brightest]) continue;
        const Candidate& lead = candidates[brightest];
        const double reach_s = member_widths * width_of(lead, header) + 256 * header.tsamp;
        const auto near = timeline.crossing(lead.time_s - reach_s, lead.time_s + reach_s, lead.dm);
        const std::size_t first = near.data() - candidates.data(), end = first + near.size();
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
        std::ranges::sort(members);
        for (const std::size_t i : members) cluster.members.push_back(candidates[i]);
        std::ranges::stable_sort(cluster.members, std::greater(), &Candidate::snr);
    }
    std::ranges::stable_sort(clusters, {}, [](const Cluster& cluster) { return cluster.members.front().time_s; });
    return clusters;
}

}  // namespace hd::bursts
