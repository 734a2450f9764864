#include "pipeline/search/group/grouping.hpp"

#include <algorithm>

#include "kernels/group/coincide.hpp"

namespace hd {

Grouping::Grouping(const Plan& plan, Device device) : plan_(plan) {
    const GroupMethod method = parse_group_method(plan.settings.group);
    for (int scale = 0; scale < plan.scales(); ++scale) {
        Scale& added =
            scales_.emplace_back(Grouper(method, tolerances_of(plan.settings), device, plan.group_limits(scale)));
        if (method == GroupMethod::min_label || method == GroupMethod::dbscan) added.sub_bands = added.grouper;
    }
}

void Grouping::add(std::span<const Hit> hits) {
    const auto top = static_cast<float>(plan_.band.edge(0));
    const auto bottom = static_cast<float>(plan_.band.edge(plan_.band.rows()));
    for (const Hit& hit : hits) {
        const int level = plan_.level_of(hit.width);
        const std::size_t number = plan_.scale_of(level);
        Scale& scale = scales_[number];
        const bool full_band = hit.delay_top <= top && hit.delay_bottom >= bottom;
        (scale.sub_bands && !full_band ? *scale.sub_bands : scale.grouper).add({&hit, 1});
        if (number + 1 < scales_.size() && level == plan_.top_of(static_cast<int>(number)))
            scales_[number + 1].finer.push_back(hit);
    }
}

void Grouping::close(int number, double complete_until, std::vector<Group>& groups) {
    Scale& scale = scales_[number];
    std::vector<Group> closed = scale.grouper.close(complete_until);
    if (scale.sub_bands) std::ranges::copy(scale.sub_bands->close(complete_until), std::back_inserter(closed));

    const Tolerances tolerances = tolerances_of(plan_.settings);
    const auto end_of = [&](const Hit& hit) { return plan_.sweep_end(hit.time, hit.dm); };
    if (!closed.empty()) std::ranges::sort(scale.finer, {}, end_of);
    // Every finer hit that ends so near a group's best has come by the time that the group closes.
    const double reach = (tolerances.time + tolerances.dm / 2) * plan_.boxcar_s(plan_.top_of(number));
    for (const Group& group : closed) {
        const Hit& best = group.best;
        const auto first = std::ranges::lower_bound(scale.finer, end_of(best) - reach, {}, end_of);
        const auto last = std::ranges::lower_bound(scale.finer, end_of(best) + reach, {}, end_of);
        const auto outshines = [&](const Hit& hit) { return hit.snr > best.snr && coincide(hit, best, tolerances); };
        if (std::none_of(first, last, outshines)) groups.push_back(group);
    }
    const double needed = this->complete_until(number) - reach;
    std::erase_if(scale.finer, [&](const Hit& hit) { return end_of(hit) < needed; });
}

double Grouping::complete_until(int number) const {
    const Scale& scale = scales_[number];
    return std::min(scale.grouper.earliest_end(), scale.sub_bands ? scale.sub_bands->earliest_end() : HUGE_VAL);
}

}  // namespace hd
