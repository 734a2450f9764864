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

std::vector<Group> Triage::close(std::span<const double> complete_until, std::vector<Group>& crowded) {
    const auto window = [&](const Hit& hit) { return std::floor(plan_.sweep_end(hit.time, hit.dm) / window_s); };
    const auto cell = [&](const Hit& hit) {
        return std::tuple(window(hit), plan_.level_of(hit.width), std::ilogb(1 + hit.dm / 25));
    };
    const auto due = std::ranges::partition(waiting_, [&](const Group& group) {
        return (window(group.best) + 1) * window_s > complete_until[plan_.scale_of(plan_.level_of(group.best.width))];
    });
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
