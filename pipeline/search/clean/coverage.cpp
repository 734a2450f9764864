#include "pipeline/search/clean/coverage.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hd {

void Coverage::add(const Masks& masks) {
    if (masks.chunks.empty()) return;
    const std::int64_t chunk = (masks.end - masks.first) / std::ssize(masks.chunks);
    std::vector<std::int64_t> changes;  // where the mask of rows is another, and then the end
    for (std::int64_t k = 0; k < std::ssize(masks.chunks); ++k) {
        if (k == 0 || masks.chunks[k].mask != masks.chunks[k - 1].mask) changes.push_back(masks.first + k * chunk);
    }
    changes.push_back(masks.end);

    struct Cursor {
        std::int64_t done;
        std::size_t change = 0;
    };
    std::vector<Cursor> cursors(steps_.size(), {masks.first});
    const auto note = [&](std::size_t group, int rows) {
        std::deque<Step>& steps = steps_[group];
        if (steps.empty() || steps.back().rows != rows) steps.push_back({cursors[group].done, rows});
    };
    const auto note_data_until = [&](std::size_t group, std::int64_t end) {
        Cursor& cursor = cursors[group];
        while (cursor.done < end) {
            while (changes[cursor.change + 1] <= cursor.done) ++cursor.change;
            note(group, masks.chunks[(changes[cursor.change] - masks.first) / chunk].mask->group_rows[group]);
            cursor.done = std::min(end, changes[cursor.change + 1]);
        }
    };
    for (const Hole& hole : masks.holes) {
        for (int group = hole.first_group; group < hole.end_group; ++group) {
            if (hole.end <= cursors[group].done) continue;
            note_data_until(group, hole.first);
            note(group, 0);
            cursors[group].done = hole.end;
        }
    }
    for (std::size_t group = 0; group < steps_.size(); ++group) note_data_until(group, masks.end);
}

void Coverage::forget(std::int64_t before) {
    for (std::deque<Step>& steps : steps_) {
        while (steps.size() > 1 && steps[1].from <= before) steps.pop_front();
    }
}

Coverage::Tally::Tally(int bins, double bin, std::int64_t first, std::int64_t end)
    : bin_(bin), first_(first), end_(end), bends_(bins + 2) {}

/// Adds slope * max(0, i - at) to each bin i.
void Coverage::Tally::bend(double at, double slope) {
    if (at >= static_cast<double>(bends_.size() - 3)) return;
    bent_ = true;
    base_ -= slope * std::min(at, 0.0);
    at = std::max(at, 0.0);
    const auto next = static_cast<std::size_t>(at) + 1;
    bends_[next] += slope * (static_cast<double>(next) - at);
    bends_[next + 1] += slope * (1 - (static_cast<double>(next) - at));
}

void Coverage::Tally::add(const Coverage& coverage, int group, double start, double blur) {
    const auto first = static_cast<std::int64_t>(std::floor(start - blur / 2));
    const auto end =
        static_cast<std::int64_t>(std::ceil(start + static_cast<double>(bends_.size() - 2) * bin_ + blur / 2));
    if (std::max(first, first_) >= std::min(end, end_)) return;
    // Each bin takes the mean over its own length and the blur, which turns a step into a ramp.
    const double ramp = 1 + blur / bin_;
    int rows = 0;
    const auto step = [&](std::int64_t at, int to) {
        const double change = to - std::exchange(rows, to);
        if (at <= first) {
            base_ += change;
        } else if (change != 0) {
            const double foot = (static_cast<double>(at) - start - blur / 2) / bin_ - 1;
            bend(foot, change / ramp);
            bend(foot + ramp, -change / ramp);
        }
    };
    const std::deque<Step>& steps = coverage.steps_[group];
    auto next = std::ranges::upper_bound(steps, std::max(first, first_), {}, &Step::from);
    if (next != steps.begin()) step(std::max(first, first_), std::prev(next)->rows);
    for (; next != steps.end() && next->from < std::min(end, end_); ++next) step(next->from, next->rows);
    if (end_ < end) step(end_, 0);
}

void Coverage::Tally::take(std::span<float> weights) {
    if (bent_) {
        double slope = 0;
        for (std::size_t i = 0; i < weights.size(); ++i) {
            slope += bends_[i];
            base_ += slope;
            weights[i] = base_ > 1e-3 ? static_cast<float>(base_) : 0;
        }
        std::ranges::fill(bends_, 0);
    } else {
        std::ranges::fill(weights, static_cast<float>(base_));
    }
    base_ = 0;
    bent_ = false;
}

}  // namespace hd
