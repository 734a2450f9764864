#include "pipeline/search/clean/masks.hpp"

#include <algorithm>

namespace hd {

RowMask::RowMask(const Band& band, std::span<const std::uint8_t> valid) : rows(band.rows()) {
    for (int row = 0; !valid.empty() && row < band.rows(); ++row) rows[row] = valid[band.channel[row]] != 0 ? 255 : 0;
    const auto count = [&](const Span& span) {
        return static_cast<int>(std::count(rows.begin() + span.first, rows.begin() + span.end, 255));
    };
    for (const Span& group : band.groups) {
        group_rows.push_back(count(group));
        groups.push_back(static_cast<std::uint8_t>(255 * group_rows.back() / band.per_group));
        total += group_rows.back();
    }
    constexpr float rounding = 1.007F;  // what the tree's rounding adds
    const float nominal = static_cast<float>(band.rows()) / static_cast<float>(band.parts.size());
    for (std::size_t part = 0; part < band.parts.size(); ++part) {
        part_variance[part] = rounding * static_cast<float>(count(band.parts[part])) / nominal;
    }
}

std::vector<int> hidden_samples(std::vector<Hole> holes, int groups, int chunk, std::int64_t first, std::int64_t end) {
    std::vector<int> hidden((end - first) / chunk * groups);
    std::vector<std::int64_t> done(groups, first);  // holes may overlap
    std::ranges::sort(holes);
    for (const Hole& hole : holes) {
        for (int g = hole.first_group; g < hole.end_group; ++g) {
            for (std::int64_t t = std::max(hole.first, done[g]); t < std::min(hole.end, end); t = done[g]) {
                done[g] = std::min(hole.end, kernels::round_up<std::int64_t>(t + 1, chunk));
                hidden[(t - first) / chunk * groups + g] += static_cast<int>(done[g] - t);
            }
        }
    }
    return hidden;
}

}  // namespace hd
