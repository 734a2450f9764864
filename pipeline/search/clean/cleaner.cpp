#include "pipeline/search/clean/cleaner.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "pipeline/base/statistics.hpp"

namespace hd {
namespace {

std::int16_t fine_counts(float counts) {
    const float fine = counts * (1 << kernels::CommonLevel::level_bits);
    return static_cast<std::int16_t>(kernels::bounded(fine + std::copysign(0.5F, fine), -32000.0F, 32000.0F));
}

}  // namespace

Cleaner::Cleaner(const Plan& plan, const Sizes& sizes, Arena& arena) : plan_(plan), backend_(arena.backend()) {
    if (!plan.settings.clean || !plan.tells_dm()) return;
    while (std::ldexp(plan.tsamp, hum_level_ + 1) < 1e-3 && plan.chunk >> hum_level_ > 64) ++hum_level_;
    const int bits = plan.chunk_bits();
    if (plan.settings.one_pass) {
        constexpr double unit_s = 0.04;
        const int unit_bits = std::clamp(std::ilogb(unit_s / plan.tsamp), 5, bits);
        sweepers_.emplace_back(plan, sizes, Sweeper::Reach{unit_bits, unit_bits - 1, unit_s / 2}, hum_level_, arena);
    } else {
        // With the impulses gone, longer bursts show.
        sweepers_.emplace_back(plan, sizes, Sweeper::Reach{bits, bits - 1, HUGE_VAL}, 0, arena);
        sweepers_.emplace_back(plan, sizes, Sweeper::Reach{bits, bits, HUGE_VAL}, hum_level_, arena);
    }
    common_ahead_ = plan.settings.one_pass ? 1 : CommonMode::most_ahead;
    lag_ = common_ahead_ * plan.chunk;
    for (const Sweeper& sweeper : sweepers_) lag_ += sweeper.lag();
    cleared_ = Pyramid(arena, plan.band.group_count(), bits - hum_level_, sizes.block >> hum_level_);
    levels_ = arena.take<std::int16_t>(sizes.block);
    shares_ = arena.take<std::uint8_t>(std::int64_t{sizes.block} / plan.chunk * plan.band.rows());
}

void Cleaner::start() {
    for (Sweeper& sweeper : sweepers_) sweeper.start();
    added_ = levelled_ = passed_on_ = followed_ = cleaned_ = 0;
    chunks_.clear();
    finds_ = {};
    unsettled_ = false;
    common_.emplace(plan_.chunk >> hum_level_, std::ldexp(plan_.tsamp, hum_level_),
                    1 / std::sqrt(static_cast<float>(std::int64_t{plan_.band.rows()} << hum_level_)), common_ahead_,
                    lag_ / plan_.chunk);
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

kernels::RowSums Cleaner::groups() const {
    if (sweepers_.empty()) return {};
    const double gain = kernels::group_sigma / kernels::channel_sigma / std::sqrt(plan_.band.per_group);
    return {sweepers_[0].input().from(added_), plan_.band.rows(), plan_.band.per_group, kernels::fixed_gain(gain)};
}

void Cleaner::add(const Masks& piece) {
    finds_.holes.insert(finds_.holes.end(), piece.holes.begin(), piece.holes.end());
    added_ = piece.end;
    if (piece.first == 0) recent_levels_.fill(level_before_ = piece.chunks.front().level);
    for (const Chunk& chunk : piece.chunks) {
        if (chunk.mask->total > 0) {
            std::shift_left(recent_levels_.begin(), recent_levels_.end(), 1);
            recent_levels_.back() = chunk.level;
        }
        if (!sweepers_.empty()) common_->foresee(chunk.mask->total > 0 ? chunk.level : NAN);
        auto sorted = recent_levels_;
        chunks_.push_back({chunk.mask, median(sorted), chunk.ratio});
    }
}

/// Takes a rough drift off the new sums.
void Cleaner::level_groups() {
    const float counts = kernels::group_sigma * std::sqrt(static_cast<float>(plan_.band.per_group));
    host_levels_.resize(added_ - levelled_);
    for (std::int64_t t = levelled_; t < added_; t += plan_.chunk) {
        const float from = counts * (t > cleaned_ ? chunk_at(t - 1).level : level_before_);
        const float slope = (counts * chunk_at(t).level - from) / static_cast<float>(plan_.chunk);
        std::int16_t* out = &host_levels_[t - levelled_];
        for (int i = 0, count = plan_.chunk; i < count; ++i) out[i] = fine_counts(from + slope * static_cast<float>(i));
    }
    subtract(sweepers_[0].input(), levelled_, &RowMask::groups);
    levelled_ = added_;
}

void Cleaner::follow_common_mode(std::int64_t end) {
    if (end <= followed_) return;
    const int groups = plan_.band.group_count();
    const std::int64_t first_cell = followed_ >> hum_level_;
    const std::int64_t end_cell = end >> hum_level_;
    const auto cells = static_cast<int>(end_cell - first_cell);
    backend_->sum_rows(sweepers_.back().copy()[hum_level_].from(first_cell), groups, 1, 0, cleared_[0].from(first_cell),
                       cells);
    finds_.zero(*backend_, cleared_[0], hum_level_, 1, followed_, end);
    cleared_.build(*backend_, first_cell, end_cell);
    const std::int64_t first = followed_ / plan_.chunk;
    const auto count = static_cast<int>((end - followed_) / plan_.chunk);
    cutter_.clear();
    const int fast = cutter_.add({&cleared_[0], first_cell, end_cell, first_cell, cells, 0, groups, groups});
    const int slow = cutter_.add({&cleared_[cleared_.top()], first, first + count, first, count, 0, groups, 1});
    cutter_.fetch(*backend_);

    // A level of one sigma in each of n channels is n * unit counts in their group, times the root of a cell's samples.
    const float unit = kernels::group_sigma / std::sqrt(static_cast<float>(plan_.band.per_group));
    const std::vector<int> hidden = hidden_samples(finds_.holes, groups, plan_.chunk, followed_, end);
    std::vector<float> levels(count);
    tbb::parallel_for(tbb::blocked_range(0, count, 32), [&](const auto& range) {
        std::vector<float> values;
        for (int k = range.begin(); k < range.end(); ++k) {
            const RowMask& mask = *chunk_at((first + k) * plan_.chunk).mask;
            values.clear();
            for (int g = 0; g < groups; ++g) {
                const auto value = static_cast<float>(cutter_[slow][static_cast<std::size_t>(g) * count + k]);
                const float present = 1 - static_cast<float>(hidden[k * groups + g]) / static_cast<float>(plan_.chunk);
                if (mask.group_rows[g] > 0 && present > 0.25F) {
                    values.push_back(value / (present * static_cast<float>(mask.group_rows[g])));
                }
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
        if (common_->jumped())
            finds_.holes.push_back({cleaned_ + t, cleaned_ + t + plan_.chunk, 0, plan_.band.group_count()});
        for (std::size_t i = 0; i < cells.size(); ++i) {
            std::fill_n(&host_levels_[t + (i << hum_level_)], 1 << hum_level_,
                        fine_counts(kernels::channel_sigma * cells[i]));
        }
    }
    if (any) subtract(rows, cleaned_, &RowMask::rows);
}

/// After a step in gain, the channels are scaled wrongly until their trackers have caught up, and that time is masked.
/// A step shows as a steady error in many chunks running; the pulses of a bright pulsar give an erratic one.
void Cleaner::mask_unsettled(std::int64_t end) {
    const auto is_off = [](float ratio, float limit) { return ratio > limit || ratio < 1 / limit; };
    const auto steps_at = [&](std::int64_t t) {
        const auto first = chunks_.begin() + (t - cleaned_) / plan_.chunk;
        const auto [low, high] = std::ranges::minmax(
            std::ranges::subrange(first, first + std::min(8, lag_ / plan_.chunk)), {}, &Chunk::ratio);
        return is_off(low.ratio, 1.4F) && is_off(high.ratio, 1.4F) && high.ratio < 1.3F * low.ratio;
    };
    for (std::int64_t t = cleaned_; t < end; t += plan_.chunk) {
        unsettled_ = (unsettled_ && is_off(chunk_at(t).ratio, 1.25F)) || steps_at(t) || steps_at(t + plan_.chunk);
        if (unsettled_) finds_.holes.push_back({t, t + plan_.chunk, 0, plan_.band.group_count()});
    }
}

Masks Cleaner::finish(const Ring& rows) {
    Masks masks;
    masks.first = cleaned_;
    masks.end = std::max(added_ - lag_, cleaned_);
    if (!sweepers_.empty()) {
        Sweeper& first = sweepers_[0];
        level_groups();
        first.advance(added_, finds_);
        if (Sweeper& second = sweepers_.back(); &second != &first) {
            backend_->sum_rows(first.copy()[0].from(passed_on_), plan_.band.group_count(), 1, 0,
                               second.input().from(passed_on_), static_cast<int>(first.done() - passed_on_));
            finds_.zero(*backend_, second.input(), 0, 1, passed_on_, first.done());
            second.advance(passed_on_ = first.done(), finds_);
        }
        follow_common_mode(sweepers_.back().done());
        remove_common_mode(rows, masks.end);
        mask_unsettled(masks.end);
        finds_.zero(*backend_, rows, 0, plan_.band.per_group, cleaned_, masks.end);
    }
    for (const Hole& hole : finds_.holes) {
        const Hole inside{std::max(hole.first, cleaned_), std::min(hole.end, masks.end), hole.first_group,
                          hole.end_group};
        if (inside.first < inside.end) masks.holes.push_back(inside);
    }
    std::ranges::sort(masks.holes);
    std::erase_if(finds_.holes, [&](const Hole& hole) { return hole.end <= masks.end; });
    for (; cleaned_ < masks.end; cleaned_ += plan_.chunk) {
        level_before_ = chunks_.front().level;
        masks.chunks.push_back(std::move(chunks_.front()));
        chunks_.pop_front();
    }
    masks.impulses = std::exchange(finds_.impulses, {});
    return masks;
}

}  // namespace hd
