#include "pipeline/search/group/triage.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernels/significance.hpp"

namespace hd {
namespace {

/// A cell's quota, and the share of it open to groups below the threshold, which are mostly noise.
constexpr int quota = 32;
constexpr int faint_quota = 4;

}  // namespace

double Triage::window_of(const Hit& hit) const { return std::floor(plan_.sweep_end(hit.time, hit.dm) / window_s); }

bool Triage::has_closed(const Hit& hit) const {
    return !closed_.empty() && (window_of(hit) + 1) * window_s <= closed_[plan_.scale_of(plan_.level_of(hit.width))];
}

std::vector<Group> Triage::close(std::span<const double> complete_until, std::vector<Group>& crowded) {
    closed_.assign(complete_until.begin(), complete_until.end());
    const auto cell = [&](const Hit& hit) {
        return std::tuple(window_of(hit), plan_.level_of(hit.width), std::ilogb(1 + hit.dm / 25));
    };
    const auto due = std::ranges::partition(waiting_, [&](const Group& group) { return !has_closed(group.best); });
    std::ranges::sort(due, {}, [&](const Group& group) {
        return std::tuple(cell(group.best), -group.best.snr, group.best.time, group.best.dm, group.best.delay_top);
    });
    std::vector<Group> chosen;
    int rank = 0;
    for (auto group = due.begin(); group != due.end(); ++group) {
        rank = group != due.begin() && cell(group->best) == cell((group - 1)->best) ? rank + 1 : 0;
        const bool faint = group->best.snr < std::min<double>(plan_.settings.threshold, kernels::broad_clip_sigmas);
        if (rank < (faint ? faint_quota : quota)) {
            chosen.push_back(*group);
        } else if (!faint) {
            crowded.push_back(*group);
        }
    }
    waiting_.erase(due.begin(), due.end());
    return chosen;
}

}  // namespace hd
