#include "pipeline/search/group/stretch.hpp"

#include <algorithm>
#include <cmath>

#include "hd/dbscan.hpp"
#include "hd/kmeans.hpp"
#include "hd/label.hpp"

namespace hd {
namespace {

using Labels = std::vector<std::int32_t>;
constexpr int dimensions = 3;

/// Each hit's offset from the sweep of `origin` in time, DM and width, in units of the tolerances at `width`.
/// Time and DM are taken in the hit's own band, where they are best measured.
std::vector<float> coordinates(std::span<const Hit> hits, const Hit& origin, double width,
                               const Tolerances& tolerances) {
    std::vector<float> values;
    values.reserve(hits.size() * dimensions);
    for (const Hit& hit : hits) {
        const double dm_step = double{hit.dm} - origin.dm;
        const double late = hit.time - origin.time + dm_step * (hit.delay_top + hit.delay_bottom) / 2;
        values.push_back(static_cast<float>(late / (tolerances.time * width)));
        values.push_back(static_cast<float>(dm_step * (hit.delay_bottom - hit.delay_top) / (tolerances.dm * width)));
        values.push_back(std::log(hit.width / origin.width) / std::log(std::max(tolerances.width, 1.01F)));
    }
    return values;
}

/// At the scale of the widest hit, so that a pulse's widest hits still belong to it. A radius of 2 takes in the next
/// two widths either way.
Labels by_density(std::span<const Hit> hits, const Hit& best, const Tolerances& tolerances, Device device) {
    const auto values = coordinates(hits, best, std::ranges::max(hits, {}, &Hit::width).width, tolerances);
    return dbscan({values, dimensions}, 2, static_cast<int>(std::min<std::size_t>(4, hits.size())), device).labels;
}

/// Starts from the peaks of S/N, at the scale of the best hit, so that sub-bursts stay apart.
Labels by_centres(std::span<const Hit> hits, const Hit& best, const Tolerances& tolerances, Device device) {
    Labels roots = label(hits, tolerances, Labelling::snr, device);
    const auto values = coordinates(hits, best, best.width, tolerances);
    KmeansOptions options{.max_rounds = 20};
    for (std::size_t i = 0; i < hits.size(); ++i) {
        if (static_cast<std::size_t>(roots[i]) != i) continue;
        const auto peak = std::span(values).subspan(i * dimensions, dimensions);
        options.centres.insert(options.centres.end(), peak.begin(), peak.end());
    }
    const auto k = static_cast<int>(options.centres.size() / dimensions);
    if (k == 1) return roots;
    return kmeans({values, dimensions}, k, options, device).labels;
}

}  // namespace

Labels divide_stretch(std::span<const Hit> hits, GroupMethod method, const Tolerances& tolerances, Device device) {
    const Hit& best = *std::ranges::max_element(hits, {}, &Hit::snr);
    Labels labels = where_best(hits.size(), device, [&](Device where) {
        return (method == GroupMethod::dbscan ? by_density : by_centres)(hits, best, tolerances, where);
    });
    Labels firsts(hits.size(), -1);
    for (std::int32_t i = 0; i < std::ssize(hits); ++i) {
        const std::int32_t cluster = labels[i];
        if (cluster != DbscanResult::noise && firsts[cluster] < 0) firsts[cluster] = i;
        labels[i] = cluster == DbscanResult::noise ? i : firsts[cluster];
    }
    return labels;
}

}  // namespace hd
