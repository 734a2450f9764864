#include "pipeline/clean/cleaner.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "pipeline/clean/impulse.hpp"
#include "pipeline/measure/statistics.hpp"

namespace hd {
namespace {

using kernels::round_up;

/// With fewer groups than these, a few channels are a good part of the band, and an impulse is not broad.
constexpr int least_groups_for_bursts = 32;
constexpr int least_groups_for_impulses = 16;
/// Chunks by which a hole can begin before the template that led to it; an impulse's picture also ends that far after.
constexpr int burst_margin = 1;
constexpr int impulse_margin = 2;
/// Pictures of impulses fetched at a time.
constexpr std::size_t impulse_batch = 256;

std::int16_t fine_counts(float counts) {
    const float fine = counts * (1 << kernels::CommonLevel::level_bits);
    return static_cast<std::int16_t>(kernels::bounded(fine + std::copysign(0.5F, fine), -32000.0F, 32000.0F));
}

}  // namespace

Cleaner::Cleaner(const Plan& plan, const Sizes& sizes, Arena& arena)
    : plan_(plan), backend_(arena.backend()), active_(plan.settings.clean && plan.tells_dm()) {
    if (!active_) return;
    const int groups = plan.band.group_count();
    const int chunk = plan.chunk;
    std::vector<float> delays;
    for (const Span& group : plan.band.groups) {
        delays.push_back(static_cast<float>(plan.settings.dm_max * group.delay / plan.tsamp));
    }
    delays_ = arena.copy(delays);
    // A pulse is vouched for by the groups above it, where it came earlier. Only the top few need those below.
    constexpr int witnesses = 12;
    constexpr int witnesses_below = 7;
    const auto chunks_for = [&](float samples) {
        return round_up(static_cast<int>(std::min(samples, static_cast<float>(sizes.longest))) + 2 * chunk, chunk);
    };
    behind_ = chunks_for(delays.back() - delays[std::max(groups - 1 - witnesses, 0)]);
    ahead_ = chunks_for(delays[std::min(witnesses_below, groups - 1)] - delays.front());
    lag_ = ahead_ + (burst_margin + 2 * impulse_margin + CommonMode::lookahead) * chunk;
    while (std::ldexp(plan.tsamp, hum_level_ + 1) < 1e-3 && chunk >> hum_level_ > 64) ++hum_level_;

    const std::int64_t most = sizes.block;
    const int bits = plan.chunk_bits();
    groups_ = Pyramid(arena, groups, bits - 1, most + behind_ + ahead_ + 4LL * chunk);
    without_bursts_ = Pyramid(arena, groups, std::max(bits - 4, hum_level_), most + 8LL * chunk);
    sixteenths_ = Pyramid(arena, kernels::impulse_rows, bits - 2, most + 8LL * chunk);
    without_impulses_ = Pyramid(arena, groups, bits - hum_level_, most >> hum_level_);
    levels_ = arena.take<std::int16_t>(most);
    shares_ = arena.take<std::uint8_t>(most / chunk * plan.band.rows());
}

void Cleaner::start() {
    if (active_ && added_ > 0) {
        for (const Pyramid* pyramid : {&groups_, &without_bursts_, &sixteenths_}) pyramid->clear(*backend_);
    }
    added_ = levelled_ = scanned_ = copied_ = judged_ = followed_ = cleaned_ = 0;
    chunks_.clear();
    holes_.clear();
    impulses_.clear();
    burst_rate_ = 0;
    common_.emplace(plan_.chunk >> hum_level_, std::ldexp(plan_.tsamp, hum_level_),
                    1 / std::sqrt(static_cast<float>(std::int64_t{plan_.band.rows()} << hum_level_)));
}

/// Takes host_levels_ off the samples of `ring` from `first` on, in the rows that are not masked.
void Cleaner::subtract(const Ring& ring, std::int64_t first, std::vector<std::uint8_t> RowMask::* shares) {
    const auto samples = static_cast<int>(host_levels_.size());
    std::vector<std::uint8_t> table;
    for (std::int64_t t = first; t < first + samples; t += plan_.chunk) {
        const std::vector<std::uint8_t>& row = *chunk_at(t).mask.*shares;
        table.insert(table.end(), row.begin(), row.end());
    }
    backend_->upload(levels_, host_levels_.data(), host_levels_.size() * sizeof(std::int16_t));
    backend_->upload(shares_, table.data(), table.size());
    backend_->subtract(ring.from(first), ring.rows(), {levels_, shares_, plan_.chunk}, samples);
}

/// Zeroes the cells of a ring of `level` that any hole touches between level-0 samples `first` and `end`.
void Cleaner::zero_holes(const Ring& ring, int level, int rows_per_group, std::int64_t first, std::int64_t end) {
    std::vector<kernels::Rectangle> areas;
    for (const Hole& hole : holes_) {
        if (hole.first >= end || hole.end <= first) continue;
        areas.push_back({hole.first_group * rows_per_group, std::min(hole.end_group * rows_per_group, ring.rows()),
                         static_cast<int>((std::max(hole.first, first) - first) >> level),
                         static_cast<int>(((std::min(hole.end, end) - first - 1) >> level) + 1)});
    }
    if (!areas.empty()) backend_->zero(ring.from(first >> level), areas);
}

kernels::Scan Cleaner::scan(const Pyramid& pyramid, std::int64_t first, std::int64_t end) const {
    kernels::Scan result{.top = pyramid.top(), .rows = pyramid[0].rows(), .samples = static_cast<int>(end - first)};
    for (int level = 0; level <= pyramid.top(); ++level) result.levels[level] = pyramid[level].from(first >> level);
    return result;
}

void Cleaner::add(const Ring& rows, const Masks& piece) {
    holes_.insert(holes_.end(), piece.holes.begin(), piece.holes.end());
    added_ = piece.end;
    if (piece.first == 0) recent_levels_.fill(level_before_ = piece.chunks.front().level);
    for (const Chunk& chunk : piece.chunks) {
        if (chunk.mask->total > 0) {
            std::shift_left(recent_levels_.begin(), recent_levels_.end(), 1);
            recent_levels_.back() = chunk.level;
        }
        auto sorted = recent_levels_;
        chunks_.push_back({chunk.mask, median(sorted)});
    }
    if (!active_) return;
    const double gain = kernels::group_sigma / kernels::channel_sigma / std::sqrt(plan_.band.per_group);
    backend_->sum_rows(rows.from(piece.first), rows.rows(), plan_.band.per_group, kernels::fixed_gain(gain),
                       groups_[0].from(piece.first), static_cast<int>(piece.end - piece.first));
}

/// Masks the bursts with too little support. While interference is rare, little support is enough to spare one, as it
/// is for the brightest patch of a scintillating pulse. In a storm, other interference lends that much by chance.
void Cleaner::mask_bursts(std::vector<kernels::Burst>& bursts, std::int64_t end) {
    std::ranges::sort(bursts, {}, &kernels::Burst::sample);
    auto burst = bursts.begin();
    for (std::int64_t t = scanned_; t < end; t += plan_.chunk) {
        const float storm = ramp_between(burst_rate_, 0.25F, 1.5F);
        int plain = 0;
        for (; burst != bursts.end() && scanned_ + burst->sample < t + plan_.chunk; ++burst) {
            const float little = std::max(1.3F, 0.1F * burst->snr);
            plain += burst->support < little ? 1 : 0;
            if (burst->support >= std::lerp(little, kernels::Burst::sure_support(burst->snr), storm)) continue;
            const kernels::Rectangle& area = burst->area;
            holes_.push_back({scanned_ + area.first, scanned_ + area.end, area.first_row, area.end_row});
        }
        burst_rate_ += (static_cast<float>(std::min(plain, 8)) - burst_rate_) / 32;
    }
}

/// Takes a rough drift off the new samples of groups_, and adds the bursts that can now be seen to the holes.
void Cleaner::find_bursts(std::int64_t end) {
    const float counts = kernels::group_sigma * std::sqrt(static_cast<float>(plan_.band.per_group));
    host_levels_.resize(added_ - levelled_);
    for (std::int64_t t = levelled_; t < added_; t += plan_.chunk) {
        const float from = counts * (t > cleaned_ ? chunk_at(t - 1).level : level_before_);
        const float slope = (counts * chunk_at(t).level - from) / static_cast<float>(plan_.chunk);
        std::int16_t* out = &host_levels_[t - levelled_];
        for (int i = 0, count = plan_.chunk; i < count; ++i) out[i] = fine_counts(from + slope * static_cast<float>(i));
    }
    subtract(groups_[0], levelled_, &RowMask::groups);
    groups_.build(*backend_, levelled_, added_);
    levelled_ = added_;
    if (end <= scanned_) return;
    if (plan_.band.group_count() >= least_groups_for_bursts) {
        std::vector<kernels::Burst> found;
        backend_->find_bursts({scan(groups_, scanned_, end), delays_, behind_, ahead_, 3 * counts}, found);
        mask_bursts(found, end);
    }
    scanned_ = end;
}

void Cleaner::find_impulses(std::int64_t end) {
    const int groups = plan_.band.group_count();
    if (end <= copied_) return;
    const auto samples = static_cast<int>(end - copied_);
    const kernels::Rows copy = without_bursts_[0].from(copied_);
    backend_->sum_rows(groups_[0].from(copied_), groups, 1, 0, copy, samples);
    // The impulses among the holes all end before these samples.
    zero_holes(without_bursts_[0], 0, 1, copied_, end);
    without_bursts_.build(*backend_, copied_, end);
    const int per = kernels::divide_up(groups, kernels::impulse_rows);
    const std::int16_t gain = per > 1 ? kernels::fixed_gain(1 / std::sqrt(per)) : std::int16_t{0};
    backend_->sum_rows(copy, groups, per, gain, sixteenths_[0].from(copied_), samples);
    sixteenths_.build(*backend_, copied_, end);
    copied_ = end;

    end -= std::int64_t{impulse_margin} * plan_.chunk;
    if (end <= judged_) return;
    std::vector<kernels::ImpulseSeed> seeds;
    if (groups >= least_groups_for_impulses) backend_->find_impulses(scan(sixteenths_, judged_, end), seeds);
    for (std::size_t done = 0; done < seeds.size(); done += impulse_batch) {
        const auto batch = std::span(seeds).subspan(done, std::min(impulse_batch, seeds.size() - done));
        const auto level_of = [&](int i) { return std::max(batch[i].level - 2, 0); };
        const auto first_of = [&](int i) {
            const std::int64_t middle = judged_ + ((std::int64_t{batch[i].cell} + 1) << batch[i].level);
            return (middle >> level_of(i)) - impulse_bins / 2;
        };
        cutter_.clear();
        for (int i = 0; i < std::ssize(batch); ++i) {
            cutter_.add({&without_bursts_[level_of(i)], std::max<std::int64_t>(first_of(i), 0),
                         first_of(i) + impulse_bins, first_of(i), impulse_bins, 0, groups, 1});
        }
        cutter_.fetch(*backend_);
        std::vector<std::optional<kernels::Rectangle>> verdicts(batch.size());
        tbb::parallel_for(0, static_cast<int>(batch.size()), [&](int i) {
            verdicts[i] = judge_impulse(plan_.band, cutter_[i], 2 << (batch[i].level - level_of(i)));
        });
        for (int i = 0; i < std::ssize(batch); ++i) {
            if (const auto& area = verdicts[i]) {
                const int cell = 1 << level_of(i);
                holes_.push_back({(first_of(i) + area->first) * cell, (first_of(i) + area->end) * cell, area->first_row,
                                  area->end_row});
                impulses_.push_back(static_cast<double>(holes_.back().first) * plan_.tsamp);
            }
        }
    }
    judged_ = end;
}

void Cleaner::follow_common_mode(std::int64_t end) {
    if (end <= followed_) return;
    const int groups = plan_.band.group_count();
    const std::int64_t first_cell = followed_ >> hum_level_;
    const std::int64_t end_cell = end >> hum_level_;
    const auto cells = static_cast<int>(end_cell - first_cell);
    backend_->sum_rows(without_bursts_[hum_level_].from(first_cell), groups, 1, 0,
                       without_impulses_[0].from(first_cell), cells);
    zero_holes(without_impulses_[0], hum_level_, 1, followed_, end);
    without_impulses_.build(*backend_, first_cell, end_cell);
    const std::int64_t first = followed_ / plan_.chunk;
    const auto count = static_cast<int>((end - followed_) / plan_.chunk);
    cutter_.clear();
    const int fast = cutter_.add({&without_impulses_[0], first_cell, end_cell, first_cell, cells, 0, groups, groups});
    const int slow =
        cutter_.add({&without_impulses_[without_impulses_.top()], first, first + count, first, count, 0, groups, 1});
    cutter_.fetch(*backend_);

    // A level of one sigma in each of n channels is n * unit counts in their group, times the root of a cell's samples.
    const float unit = kernels::group_sigma / std::sqrt(static_cast<float>(plan_.band.per_group));
    std::vector<float> levels(count);
    tbb::parallel_for(tbb::blocked_range(0, count, 32), [&](const auto& range) {
        std::vector<float> values;
        for (int k = range.begin(); k < range.end(); ++k) {
            const RowMask& mask = *chunk_at((first + k) * plan_.chunk).mask;
            values.clear();
            for (int g = 0; g < groups; ++g) {
                const auto value = static_cast<float>(cutter_[slow][static_cast<std::size_t>(g) * count + k]);
                if (mask.group_rows[g] > 0) values.push_back(value / static_cast<float>(mask.group_rows[g]));
            }
            levels[k] = values.empty() ? std::numeric_limits<float>::quiet_NaN()
                                       : median(values) / (unit * std::sqrt(static_cast<float>(plan_.chunk)));
        }
    });
    std::vector<float> fine(plan_.chunk >> hum_level_);
    for (int k = 0; k < count; ++k) {
        const std::int64_t t = (first + k) * plan_.chunk;
        const Chunk& chunk = chunk_at(t);
        const float scale = 1 / (unit * std::sqrt(static_cast<float>(1 << hum_level_)) *
                                 static_cast<float>(std::max(chunk.mask->total, 1)));
        std::ranges::transform(cutter_[fast].subspan(k * fine.size(), fine.size()), fine.begin(),
                               [&](std::int32_t value) { return scale * static_cast<float>(value); });
        const float taken_off = (chunk.level + (t > cleaned_ ? chunk_at(t - 1).level : level_before_)) / 2;
        common_->add(levels[k] + taken_off, fine);
    }
    followed_ = end;
}

void Cleaner::remove_common_mode(const Ring& rows, std::int64_t end) {
    std::vector<float> cells(plan_.chunk >> hum_level_);
    host_levels_.assign(end - cleaned_, 0);
    bool any = false;
    for (std::int64_t t = 0; t < end - cleaned_; t += plan_.chunk) {
        if (!common_->next(cells)) continue;
        any = true;
        for (std::size_t i = 0; i < cells.size(); ++i) {
            std::fill_n(&host_levels_[t + (i << hum_level_)], 1 << hum_level_,
                        fine_counts(kernels::channel_sigma * cells[i]));
        }
    }
    if (any) subtract(rows, cleaned_, &RowMask::rows);
}

Masks Cleaner::finish(const Ring& rows) {
    Masks masks;
    masks.first = cleaned_;
    masks.end = std::max(added_ - lag_, cleaned_);
    if (active_) {
        find_bursts(added_ - ahead_);
        find_impulses(scanned_ - std::int64_t{burst_margin} * plan_.chunk);
        follow_common_mode(judged_ - std::int64_t{impulse_margin} * plan_.chunk);
        remove_common_mode(rows, masks.end);
        zero_holes(rows, 0, plan_.band.per_group, cleaned_, masks.end);
    }
    for (const Hole& hole : holes_) {
        const Hole inside{std::max(hole.first, cleaned_), std::min(hole.end, masks.end), hole.first_group,
                          hole.end_group};
        if (inside.first < inside.end) masks.holes.push_back(inside);
    }
    std::ranges::sort(masks.holes);
    std::erase_if(holes_, [&](const Hole& hole) { return hole.end <= masks.end; });
    for (; cleaned_ < masks.end; cleaned_ += plan_.chunk) {
        level_before_ = chunks_.front().level;
        masks.chunks.push_back(std::move(chunks_.front()));
        chunks_.pop_front();
    }
    masks.impulses = std::exchange(impulses_, {});
    return masks;
}

}  // namespace hd
