#include "pipeline/search/group/upper_band.hpp"

#include <algorithm>

#include "hd/label.hpp"
#include "kernels/group/coincide.hpp"
#include "kernels/significance.hpp"

namespace hd {

/// Noise never gives a part of a sweep this much, and it fixes the DM well enough to follow the rest.
double UpperBandGroups::bright_snr(const Plan& plan) {
    return std::max<double>(plan.settings.threshold, kernels::broad_clip_sigmas);
}

void UpperBandGroups::add(std::span<const Hit> hits) {
    // A hit has less S/N than its measurement, and cleaning clips it.
    constexpr float least_snr = 0.75F * kernels::broad_clip_sigmas;
    std::ranges::copy_if(hits, std::back_inserter(hits_), [&](const Hit& hit) {
        return hit.snr >= least_snr && plan_.sweep(hit.dm) > long_sweep_s &&
               2 * hit.delay_bottom <= plan_.band.delay.back();
    });
}

std::vector<Group> UpperBandGroups::close(std::span<const double> complete_until) {
    const Tolerances tolerances = tolerances_of(plan_.settings);
    const auto scale_of = [&](const Hit& hit) { return plan_.scale_of(plan_.level_of(hit.width)); };
    const auto is_new = [&](const Hit& hit) {
        const double due = arrival(hit) + tolerances.time * hit.width;
        return due < complete_until[scale_of(hit)] && (closed_.empty() || due >= closed_[scale_of(hit)]);
    };
    std::vector<Group> groups;
    if (std::ranges::any_of(hits_, is_new)) {
        std::vector<std::int64_t> members(hits_.size());
        for (const std::int32_t best : label(hits_, tolerances, Labelling::snr, Device::cpu())) ++members[best];
        for (std::size_t i = 0; i < hits_.size(); ++i) {
            if (members[i] > 0 && is_new(hits_[i])) groups.push_back({hits_[i], members[i]});
        }
        std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.best.snr; });
    }
    closed_.assign(complete_until.begin(), complete_until.end());
    // A hit stays until its echoes in the next scale are due.
    const double reach = (2 * tolerances.time + tolerances.dm / 2) * tolerances.width;
    std::erase_if(hits_, [&](const Hit& hit) {
        return arrival(hit) + reach * hit.width < closed_[std::min(scale_of(hit) + 1, plan_.scales() - 1)];
    });
    return groups;
}

}  // namespace hd
