#include "pipeline/search/group/prompt.hpp"

#include <algorithm>

#include "hd/label.hpp"
#include "kernels/significance.hpp"

namespace hd {

/// Noise never gives a part of a sweep this much, and it fixes the DM well enough to follow the rest.
double early_snr(const Plan& plan) { return std::max<double>(plan.settings.threshold, kernels::broad_clip_sigmas); }

bool is_early_hit(const Plan& plan, const Hit& hit) {
    // A hit has less S/N than its measurement, and cleaning clips it.
    constexpr float least_snr = 0.75F * kernels::broad_clip_sigmas;
    return hit.snr >= least_snr && plan.sweep(hit.dm) > long_sweep_s && 2 * hit.delay_bottom <= plan.band.delay.back();
}

std::vector<Group> PromptGroups::close(std::span<const double> until, std::span<const Hit> previews) {
    const Tolerances tolerances = tolerances_of(plan_.settings);
    const double reach = (2 * tolerances.time + tolerances.dm / 2) * tolerances.width;
    const auto scale_of = [&](const Hit& hit) { return plan_.scale_of(plan_.level_of(hit.width)); };
    const auto is_near = [&](const Hit& hit) { return due_(hit) - reach * hit.width < until[scale_of(hit)]; };
    const auto is_new = [&](const Hit& hit) {
        return due_(hit) < until[scale_of(hit)] && (closed_.empty() || due_(hit) >= closed_[scale_of(hit)]);
    };
    std::vector<Hit> hits;
    std::ranges::copy_if(hits_, std::back_inserter(hits), is_near);
    std::ranges::copy_if(previews, std::back_inserter(hits), is_near);
    std::vector<Group> groups;
    if (std::ranges::any_of(hits, is_new)) {
        std::vector<std::int64_t> members(hits.size());
        for (const std::int32_t best : label(hits, tolerances, Labelling::snr, Device::cpu())) ++members[best];
        for (std::size_t i = 0; i < hits.size(); ++i) {
            if (members[i] > 0 && is_new(hits[i])) groups.push_back({hits[i], members[i]});
        }
        std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.best.snr; });
    }
    closed_.assign(until.begin(), until.end());
    // A hit stays until its echoes in the next scale are due.
    std::erase_if(hits_, [&](const Hit& hit) {
        return due_(hit) + reach * hit.width < closed_[std::min(scale_of(hit) + 1, plan_.scales() - 1)];
    });
    return groups;
}

}  // namespace hd
