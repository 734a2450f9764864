#include "pipeline/search/condition/mask_recorder.hpp"

#include <algorithm>
#include <utility>

namespace hd {

MaskRecorder::MaskRecorder(int channels, int chunk, std::int64_t first)
    : chunk_(chunk), first_(first), end_(first), since_(channels, none) {}

/// Joins it to the last if they are side by side.
void MaskRecorder::append(MaskedRegion region, std::vector<MaskedRegion>& regions) const {
    region.first_sample = std::max(region.first_sample, first_);
    if (region.first_sample >= region.end_sample) return;
    if (!regions.empty() && regions.back() == MaskedRegion{region.first_sample, region.end_sample,
                                                           regions.back().first_channel, region.first_channel}) {
        regions.back().end_channel = region.end_channel;
    } else {
        regions.push_back(region);
    }
}

void MaskRecorder::add(std::int64_t start, std::span<const std::uint8_t> states, const kernels::Blank* blanks,
                       std::span<const std::uint8_t> missing, std::vector<MaskedRegion>& regions) {
    using kernels::ChunkTables;
    const auto channels = static_cast<int>(since_.size());
    end_ = start + std::ssize(missing);
    std::vector<MaskedRegion> ended;
    for (auto at = missing.begin(); (at = std::find(at, missing.end(), missing_since_ == none)) != missing.end();) {
        const std::int64_t sample = start + (at - missing.begin());
        if (missing_since_ != none) append({missing_since_, sample, 0, channels}, ended);
        missing_since_ = missing_since_ == none ? sample : none;
    }
    if (!std::ranges::equal(states, states_) || std::ranges::find(states, ChunkTables::in_part) != states.end()) {
        states_.assign(states.begin(), states.end());
        std::vector<MaskedRegion> within;
        for (int c = 0; c < channels; ++c) {
            const auto [first, end] = states[c] == ChunkTables::in_part ? std::pair(blanks[c].first, blanks[c].end)
                                      : states[c] == ChunkTables::whole ? std::pair(chunk_, chunk_)
                                                                        : std::pair(0, chunk_);
            if (first > 0 && since_[c] != none) append({std::exchange(since_[c], none), start, c, c + 1}, ended);
            if (first < end && since_[c] == none) since_[c] = start + first;
            if (end < chunk_) append({std::exchange(since_[c], none), start + end, c, c + 1}, within);
        }
        ended.insert(ended.end(), within.begin(), within.end());
    }
    regions.insert(regions.end(), ended.begin(), ended.end());
}

std::vector<MaskedRegion> MaskRecorder::open() const {
    std::vector<MaskedRegion> regions;
    const auto channels = static_cast<int>(since_.size());
    for (int c = 0; c < channels; ++c) {
        if (since_[c] != none) append({since_[c], end_, c, c + 1}, regions);
    }
    if (missing_since_ != none) append({missing_since_, end_, 0, channels}, regions);
    return regions;
}

}  // namespace hd
