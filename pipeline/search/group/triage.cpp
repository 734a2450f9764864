#include "pipeline/search/group/triage.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace hd {
namespace {

/// A cell's quota, and the share of it open to groups below the threshold, which are mostly noise.
constexpr int quota = 256;
constexpr int faint_quota = 16;

}  // namespace

Event unmeasured(const Plan& plan, const Group& group, std::string reason) {
    const Hit& hit = group.best;
    const Band& band = plan.band;
    const auto [first, end] = band.groups_between(hit.delay_top, hit.delay_bottom);
    Event event;
    Candidate& out = event.candidate;
    out.time_s = hit.time;
    out.snr = out.snr_boxcar = hit.snr;
    out.dm = hit.dm;
    out.width_s = hit.width;
    std::tie(out.freq_low_mhz, out.freq_high_mhz) = band.edges_mhz(first, end);
    out.members = group.members;
    out.reason = std::move(reason);
    return event;
}

std::vector<Group> Triage::close(double complete_until, std::vector<Event>& crowded) {
    const auto window = [&](const Hit& hit) { return std::floor(plan_.sweep_end(hit.time, hit.dm) / window_s(plan_)); };
    const auto cell = [&](const Hit& hit) {
        return std::tuple(window(hit), std::ilogb(hit.width / plan_.tsamp + 0.5), std::ilogb(1 + hit.dm / 25));
    };
    const auto due = std::ranges::partition(
        waiting_, [&](const Group& group) { return (window(group.best) + 1) * window_s(plan_) > complete_until; });
    std::ranges::sort(due, {}, [&](const Group& group) {
        return std::tuple(cell(group.best), -group.best.snr, group.best.time, group.best.dm);
    });
    std::vector<Group> chosen;
    int rank = 0;
    for (auto group = due.begin(); group != due.end(); ++group) {
        rank = group != due.begin() && cell(group->best) == cell((group - 1)->best) ? rank + 1 : 0;
        const bool faint = group->best.snr < plan_.settings.threshold;
        if (rank < (faint ? faint_quota : quota)) {
            chosen.push_back(*group);
        } else if (!faint) {
            crowded.push_back(unmeasured(plan_, *group, "crowded"));
        }
    }
    waiting_.erase(due.begin(), due.end());
    return chosen;
}

}  // namespace hd
