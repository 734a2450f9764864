#include "pipeline/results/tables/families.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nanoflann.hpp>

#include "hd/dbscan.hpp"
#include "hd/kmeans.hpp"
#include "hd/tsne.hpp"
#include "pipeline/results/tables/threads.hpp"

namespace hd {
namespace {

/// The last two features are the edges of the band.
constexpr std::size_t dimensions = 7;
constexpr int least_family = 3;
constexpr int most_automatic_families = 32;

/// t-SNE embeds every candidate of a small run, and a share of those of a large one.
constexpr std::size_t least_landmarks = 256;
constexpr std::size_t most_landmarks = 4096;
constexpr std::size_t candidates_per_landmark = 32;
/// A quick map, for it must not hold up a search that takes a fraction of a second.
constexpr TsneOptions map_options{.perplexity = 15, .rounds = 180, .theta = 1};

std::vector<std::int32_t> cluster(Points points, const Settings& settings) {
    if (settings.families == "dbscan")
        return dbscan(points, settings.family_radius, least_family, Device::cpu()).labels;
    const auto count = static_cast<double>(points.count());
    const double automatic = std::min<double>(std::ceil(std::sqrt(count / 2)), most_automatic_families);
    const double k =
        settings.family_count > 0 ? std::min(static_cast<double>(settings.family_count), count) : automatic;
    return kmeans(points, static_cast<int>(k), {.tolerance = 1e-3, .max_rounds = 100}, Device::cpu()).labels;
}

/// Evenly spread in time among the accepted and among the rejected, each of which may have at least half the places.
std::vector<std::size_t> choose_landmarks(const std::vector<bool>& accepted) {
    const std::size_t places = std::clamp(accepted.size() / candidates_per_landmark, least_landmarks, most_landmarks);
    std::array<std::vector<std::size_t>, 2> kinds;
    for (std::size_t i = 0; i < accepted.size(); ++i) kinds[accepted[i] ? 1 : 0].push_back(i);
    if (kinds[0].size() > kinds[1].size()) std::swap(kinds[0], kinds[1]);
    std::vector<std::size_t> chosen;
    for (const auto& kind : kinds) {
        const std::size_t share = std::min(kind.size(), &kind == kinds.data() ? places / 2 : places - chosen.size());
        for (std::size_t i = 0; i < share; ++i) chosen.push_back(kind[i * kind.size() / share]);
    }
    return chosen;
}

/// The features of the landmarks, as nanoflann reads them.
struct Landmarks {
    std::vector<float> values;

    [[nodiscard]] std::size_t kdtree_get_point_count() const { return values.size() / dimensions; }
    [[nodiscard]] float kdtree_get_pt(std::size_t i, std::size_t d) const { return values[i * dimensions + d]; }
    bool kdtree_get_bbox(auto& /*box*/) const { return false; }
};

/// A point that is no landmark goes to the weighted mean of the nearest three that are.
void draw_map(std::span<const float> values, const std::vector<std::size_t>& chosen, std::vector<FamilyMember>& out) {
    Landmarks landmarks;
    for (const std::size_t i : chosen) {
        std::ranges::copy(values.subspan(i * dimensions, dimensions), std::back_inserter(landmarks.values));
    }
    const std::vector<float> map = tsne({landmarks.values, dimensions}, map_options, Device::cpu()).map;
    if (chosen.size() < out.size()) {
        using Tree = nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, Landmarks>, Landmarks>;
        const Tree tree(dimensions, landmarks);
        tbb::parallel_for(std::size_t{0}, out.size(), [&](std::size_t i) {
            std::array<std::uint32_t, 3> near{};
            std::array<float, 3> squared{};
            tree.knnSearch(&values[i * dimensions], near.size(), near.data(), squared.data());
            float total = 0;
            for (std::size_t k = 0; k < near.size(); ++k) {
                const float ratio = (squared[0] + 1e-6F) / (squared[k] + 1e-6F);
                total += ratio * ratio;
                out[i].map_x += ratio * ratio * map[std::size_t{2} * near[k]];
                out[i].map_y += ratio * ratio * map[std::size_t{2} * near[k] + 1];
            }
            out[i].map_x /= total;
            out[i].map_y /= total;
        });
    }
    for (std::size_t k = 0; k < chosen.size(); ++k) {
        out[chosen[k]].map_x = map[2 * k];
        out[chosen[k]].map_y = map[2 * k + 1];
    }
}

}  // namespace

// The scales are fixed, so that a radius means the same in every run: one source's pulses differ by about 1.
void Families::add(const Candidate& c) {
    const std::array<double, dimensions> features = {10 * std::log(std::max(c.dm, 0.0) + 20),
                                                     std::log2(c.width_s) / 2,
                                                     std::log10(c.snr),
                                                     2 * c.features.zero_dm_ratio,
                                                     2 * c.features.peak_share,
                                                     c.freq_low_mhz,
                                                     c.freq_high_mhz};
    for (const double value : features) values_.push_back(std::isfinite(value) ? static_cast<float>(value) : 0);
    lowest_mhz_ = ids_.empty() ? c.freq_low_mhz : std::min(lowest_mhz_, c.freq_low_mhz);
    highest_mhz_ = std::max(highest_mhz_, c.freq_high_mhz);
    ids_.push_back(c.id);
    accepted_.push_back(c.reason.empty());
}

std::vector<FamilyMember> Families::find(const Settings& settings) const {
    if (ids_.empty()) return {};
    std::vector<float> values = values_;
    const float half_band = std::max(highest_mhz_ - lowest_mhz_, 1e-3F) / 2;
    for (std::size_t end = dimensions; end <= values.size(); end += dimensions) {
        for (float& edge : std::span(values).subspan(end - 2, 2)) edge = (edge - lowest_mhz_) / half_band;
    }
    std::vector<FamilyMember> out;
    // Waking other threads would cost more than a small run's whole map.
    Settings limited = settings;
    if (ids_.size() <= least_landmarks * candidates_per_landmark) limited.threads = 1;
    within_threads(limited, [&] {
        std::map<std::int32_t, std::int32_t> numbers = {{DbscanResult::noise, -1}};
        for (const std::int32_t label : cluster({values, dimensions}, settings)) {
            const auto next = static_cast<std::int32_t>(numbers.size()) - 1;
            out.push_back({ids_[out.size()], numbers.try_emplace(label, next).first->second});
        }
        draw_map(values, choose_landmarks(accepted_), out);
    });
    return out;
}

}  // namespace hd
