#include "pipeline/search/clean/ledger.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace hd {

Ledger::Ledger(const Plan& plan, const Stretch& stretch)
    : plan_(plan), stretch_(stretch), masked_since_(plan.channels, -1) {}

/// A null mask ends every region.
void Ledger::change_mask(const RowMask* mask, std::int64_t sample, std::vector<MaskedRegion>& regions) {
    const std::size_t earlier = regions.size();
    for (int c = 0; c < plan_.channels; ++c) {
        const int row = plan_.band.row_of[c];
        const bool masked = mask != nullptr && (row < 0 || mask->rows[row] == 0);
        std::int64_t& since = masked_since_[c];
        if (masked == (since >= 0)) continue;
        if (!masked) {
            const MaskedRegion region{stretch_.first + since, stretch_.first + sample, c, c + 1};
            if (regions.size() > earlier && regions.back().end_channel == c &&
                regions.back().first_sample == region.first_sample) {
                ++regions.back().end_channel;
            } else {
                regions.push_back(region);
            }
        }
        since = masked ? sample : -1;
    }
}

void Ledger::report(const Hole& hole, std::vector<MaskedRegion>& regions) const {
    const std::int64_t end = std::min(hole.end, stretch_.samples);
    if (hole.first >= end) return;
    const std::vector<int>& channel = plan_.band.channel;
    const int end_row = plan_.band.groups[hole.end_group - 1].end;
    for (int row = plan_.band.groups[hole.first_group].first; row < end_row;) {
        const int first = channel[row];
        ++row;
        while (row < end_row && std::abs(channel[row] - channel[row - 1]) == 1) ++row;
        const auto [low, high] = std::minmax(first, channel[row - 1]);
        regions.push_back({stretch_.first + hole.first, stretch_.first + end, low, high + 1});
    }
}

void Ledger::count(const Masks& masks) {
    const int groups = plan_.band.group_count();
    std::vector<Hole> whole;  // the rest of the last chunk is one of these
    for (const Hole& hole : masks.holes) {
        if (hole.end_group - hole.first_group == groups) whole.push_back({hole.first, hole.end, 0, 1});
    }
    const std::vector<int> hidden = hidden_samples(masks.holes, groups, plan_.chunk, masks.first, masks.end);
    const std::vector<int> blank = hidden_samples(whole, 1, plan_.chunk, masks.first, masks.end);
    for (std::size_t k = 0; k < masks.chunks.size(); ++k) {
        const RowMask& mask = *masks.chunks[k].mask;
        samples_searched_ += mask.total > 0 ? plan_.chunk - blank[k] : 0;
        for (int g = 0; g < groups; ++g) {
            values_searched_ += std::int64_t{mask.group_rows[g]} * (plan_.chunk - hidden[k * groups + g]);
        }
    }
}

std::vector<MaskedRegion> Ledger::add(const Masks& masks) {
    std::vector<MaskedRegion> regions;
    if (masks.chunks.empty()) return regions;
    count(masks);
    for (std::int64_t k = 0, t = masks.first; t < std::min(masks.end, stretch_.samples); ++k, t += plan_.chunk) {
        if (masks.chunks[k].mask == mask_) continue;
        mask_ = masks.chunks[k].mask;
        change_mask(mask_.get(), t, regions);
    }
    // Join the holes that continue each other, so that the record does not show where the blocks ended.
    std::vector<Hole> holes = std::exchange(open_, {});
    holes.insert(holes.end(), masks.holes.begin(), masks.holes.end());
    std::ranges::sort(holes, {},
                      [](const Hole& hole) { return std::tuple(hole.first_group, hole.end_group, hole.first); });
    for (std::size_t i = 0; i < holes.size();) {
        Hole joined = holes[i];
        for (++i; i < holes.size() && holes[i].first_group == joined.first_group &&
                  holes[i].end_group == joined.end_group && holes[i].first <= joined.end;
             ++i) {
            joined.end = std::max(joined.end, holes[i].end);
        }
        if (joined.end == masks.end) {
            open_.push_back(joined);
        } else {
            report(joined, regions);
        }
    }
    std::ranges::stable_sort(regions, {}, &MaskedRegion::end_sample);
    return regions;
}

std::vector<MaskedRegion> Ledger::open(std::int64_t samples) const {
    std::vector<MaskedRegion> regions;
    for (const Hole& hole : open_) report(hole, regions);
    Ledger(*this).change_mask(nullptr, samples, regions);
    return regions;
}

void Ledger::sum_up(std::int64_t samples, Summary& summary) const {
    const auto values = static_cast<double>(values_searched_);
    summary.seconds_read = static_cast<double>(samples) * plan_.tsamp;
    summary.seconds_searched = static_cast<double>(samples_searched_) * plan_.tsamp;
    summary.bandwidth_mhz =
        plan_.band.channel_mhz * values / static_cast<double>(std::max<std::int64_t>(samples_searched_, 1));
    summary.masked_share = samples > 0 ? 1 - values / static_cast<double>(samples) / plan_.channels : 0;
}

}  // namespace hd
