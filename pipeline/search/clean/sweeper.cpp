#include "pipeline/search/clean/sweeper.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

/// With fewer groups than these, a few channels are a good part of the band, and an impulse is not broad.
constexpr int least_groups_for_bursts = 32;
constexpr int least_groups_for_impulses = 16;
/// Units by which a hole can begin before the template that led to it; an impulse's picture also ends that far after.
constexpr int burst_margin = 1;
constexpr int impulse_margin = 2;
/// Pictures of impulses fetched at a time.
constexpr std::size_t impulse_batch = 256;

kernels::Scan scan_of(const Pyramid& pyramid, std::int64_t first, std::int64_t end) {
    kernels::Scan scan{.top = pyramid.top(), .rows = pyramid[0].rows(), .samples = static_cast<int>(end - first)};
    for (int level = 0; level <= pyramid.top(); ++level) scan.levels[level] = pyramid[level].from(first >> level);
    return scan;
}

/// Follows the number of plain events in a unit, of late. No single unit counts for much.
void follow_rate(float& rate, int plain) { rate += (static_cast<float>(std::min(plain, 8)) - rate) / 32; }

}  // namespace

void Finds::zero(kernels::Backend& backend, const Ring& ring, int level, int rows_per_group, std::int64_t first,
                 std::int64_t end) const {
    std::vector<kernels::Rectangle> areas;
    for (const Hole& hole : holes) {
        if (hole.first >= end || hole.end <= first) continue;
        areas.push_back({hole.first_group * rows_per_group, std::min(hole.end_group * rows_per_group, ring.rows()),
                         static_cast<int>((std::max(hole.first, first) - first) >> level),
                         static_cast<int>(((std::min(hole.end, end) - first - 1) >> level) + 1)});
    }
    if (!areas.empty()) backend.zero(ring.from(first >> level), areas);
}

Sweeper::Sweeper(const Plan& plan, const Sizes& sizes, const Reach& reach, int copy_top, Arena& arena)
    : plan_(plan), backend_(arena.backend()), unit_(1 << reach.unit_bits) {
    const int groups = plan.band.group_count();
    std::vector<float> delays;
    delays.reserve(groups);
    for (const Span& group : plan.band.groups) {
        delays.push_back(static_cast<float>(plan.settings.dm_max * group.delay / plan.tsamp));
    }
    delays_ = arena.copy(delays);
    // A pulse is vouched for by the groups above it, where it came earlier. Only the top few need those below.
    constexpr int witnesses_above = 12;
    constexpr int witnesses_below = 7;
    const auto with_room = [&](float samples) {
        const auto needed = static_cast<int>(std::min(samples, static_cast<float>(sizes.longest)));
        return kernels::round_up(needed + (4 << reach.top), unit_);
    };
    behind_ = with_room(delays.back() - delays[std::max(groups - 1 - witnesses_above, 0)]);
    ahead_ = with_room(std::min(delays[std::min(witnesses_below, groups - 1)] - delays.front(),
                                static_cast<float>(reach.ahead_s / plan.tsamp)));
    const std::int64_t kept = sizes.block + 8LL * plan.chunk;
    groups_ = Pyramid(arena, groups, reach.top, kept + behind_ + ahead_);
    without_bursts_ = Pyramid(arena, groups, std::max(reach.unit_bits - 4, copy_top), kept);
    sixteenths_ = Pyramid(arena, kernels::impulse_rows, reach.unit_bits - 2, kept);
}

int Sweeper::lag() const {
    return kernels::round_up(ahead_ + (burst_margin + 2 * impulse_margin) * unit_, plan_.chunk);
}

std::int64_t Sweeper::done() const { return std::max<std::int64_t>(added_ - lag(), 0); }

void Sweeper::start() {
    if (added_ > 0) {
        for (const Pyramid* pyramid : {&groups_, &without_bursts_, &sixteenths_}) pyramid->clear(*backend_);
    }
    added_ = scanned_ = copied_ = judged_ = 0;
    burst_rate_ = impulse_rate_ = 0;
}

void Sweeper::advance(std::int64_t end, Finds& finds) {
    groups_.build(*backend_, added_, end);
    added_ = end;
    find_bursts(added_ - ahead_, finds);
    copy_without_bursts(scanned_ - std::int64_t{burst_margin} * unit_, finds);
    find_impulses(copied_ - std::int64_t{impulse_margin} * unit_, finds);
}

/// Masks the bursts with too little support. While interference is rare, little support is enough to spare one, as it
/// is for the brightest patch of a scintillating pulse. In a storm, other interference lends that much by chance.
void Sweeper::find_bursts(std::int64_t end, Finds& finds) {
    if (end <= scanned_) return;
    std::vector<kernels::Burst> bursts;
    if (plan_.band.group_count() >= least_groups_for_bursts) {
        const float sigma = kernels::group_sigma * std::sqrt(static_cast<float>(plan_.band.per_group));
        backend_->find_bursts({scan_of(groups_, scanned_, end), delays_, behind_, ahead_, 3 * sigma}, bursts);
    }
    std::ranges::sort(bursts, {}, &kernels::Burst::sample);
    auto burst = bursts.begin();
    for (std::int64_t t = scanned_; t < end; t += unit_) {
        const float storm = ramp_between(burst_rate_, 0.25F, 1.5F);
        int plain = 0;
        for (; burst != bursts.end() && scanned_ + burst->sample < t + unit_; ++burst) {
            const float little = std::max(1.3F, 0.1F * burst->snr);
            plain += burst->support < little ? 1 : 0;
            if (burst->significance < std::lerp(6.5F, 5.5F, storm)) continue;
            if (burst->support >= std::lerp(little, kernels::Burst::sure_support(burst->snr), storm)) continue;
            const kernels::Rectangle& area = burst->area;
            finds.holes.push_back({scanned_ + area.first, scanned_ + area.end, area.first_row, area.end_row});
        }
        follow_rate(burst_rate_, plain);
    }
    scanned_ = end;
}

void Sweeper::copy_without_bursts(std::int64_t end, const Finds& finds) {
    if (end <= copied_) return;
    const int groups = plan_.band.group_count();
    const auto samples = static_cast<int>(end - copied_);
    const kernels::Rows copy = without_bursts_[0].from(copied_);
    backend_->sum_rows(groups_[0].from(copied_), groups, 1, 0, copy, samples);
    finds.zero(*backend_, without_bursts_[0], 0, 1, copied_, end);  // this sweep's impulses all end before these
    without_bursts_.build(*backend_, copied_, end);
    const int per = kernels::divide_up(groups, kernels::impulse_rows);
    const std::int16_t gain = per > 1 ? kernels::fixed_gain(1 / std::sqrt(per)) : std::int16_t{0};
    backend_->sum_rows(copy, groups, per, gain, sixteenths_[0].from(copied_), samples);
    sixteenths_.build(*backend_, copied_, end);
    copied_ = end;
}

/// Fits the seeds, and sorts what it finds by the unit of the seed, counted from judged_.
void Sweeper::judge(std::span<const kernels::ImpulseSeed> seeds, std::vector<std::vector<Impulse>>& out) {
    const auto level_of = [&](int i) { return std::max(seeds[i].level - 2, 0); };
    const auto first_of = [&](int i) {
        const std::int64_t middle = judged_ + ((std::int64_t{seeds[i].cell} + 1) << seeds[i].level);
        return (middle >> level_of(i)) - impulse_bins / 2;
    };
    const auto count = static_cast<int>(seeds.size());
    cutter_.clear();
    for (int i = 0; i < count; ++i) {
        cutter_.add({&without_bursts_[level_of(i)], std::max<std::int64_t>(first_of(i), 0), first_of(i) + impulse_bins,
                     first_of(i), impulse_bins, 0, plan_.band.group_count(), 1});
    }
    cutter_.fetch(*backend_);
    std::vector<std::optional<Impulse>> fits(count);
    tbb::parallel_for(0, count, [&](int i) {
        fits[i] = fit_impulse(plan_.band, cutter_[i], 2 << (seeds[i].level - level_of(i)),
                              std::ldexp(plan_.tsamp, level_of(i)));
    });
    for (int i = 0; i < count; ++i) {
        if (!fits[i]) continue;
        Hole& hole = fits[i]->hole;
        hole.first = (first_of(i) + hole.first) * (1 << level_of(i));
        hole.end = (first_of(i) + hole.end) * (1 << level_of(i));
        out[(seeds[i].cell << seeds[i].level) / unit_].push_back(*fits[i]);
    }
}

/// Masks the impulses that show too little dispersion. Whatever leaves a doubt stays in the data, to be measured and
/// sifted with more care. In a storm, overlapping events fake a little, so more is asked for.
void Sweeper::find_impulses(std::int64_t end, Finds& finds) {
    if (end <= judged_) return;
    std::vector<kernels::ImpulseSeed> seeds;
    if (plan_.band.group_count() >= least_groups_for_impulses) {
        backend_->find_impulses(scan_of(sixteenths_, judged_, end), seeds);
    }
    std::vector<std::vector<Impulse>> by_unit((end - judged_) / unit_);
    for (std::size_t done = 0; done < seeds.size(); done += impulse_batch) {
        judge(std::span(seeds).subspan(done, std::min(impulse_batch, seeds.size() - done)), by_unit);
    }
    for (const std::vector<Impulse>& impulses : by_unit) {
        const float storm = ramp_between(impulse_rate_, 0.05F, 0.4F);
        int plain = 0;
        for (const Impulse& impulse : impulses) {
            const float little = impulse.smooth && impulse.dm_limit > Plan::local_dm ? 0.5F : 2.5F;
            plain += impulse.dispersion < little ? 1 : 0;
            if (impulse.dispersion >= std::lerp(little, std::max(3.5F, 0.15F * impulse.snr), storm)) continue;
            finds.holes.push_back(impulse.hole);
            finds.impulses.push_back(static_cast<double>(impulse.hole.first) * plan_.tsamp);
        }
        follow_rate(impulse_rate_, plain);
    }
    judged_ = end;
}

}  // namespace hd
