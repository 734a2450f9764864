#include "pipeline/search/totals.hpp"

#include <algorithm>

namespace hd {

void Sink::take(const Records& records) {
    if (!records.masks.empty()) masked(records.masks);
    for (const Candidate& provisional : records.provisional) alert(provisional);
    for (const Candidate& final : records.candidates) candidate(final);
    progress(records.end_sample - extent_.first_sample, extent_.samples);
}

void Exposure::add(std::span<const MaskedRegion> masks, std::int64_t first, std::int64_t end, int channels) {
    if (end <= first) return;
    struct Edge {
        std::int64_t sample;
        int step, first_channel, end_channel;
    };
    std::vector<Edge> edges{{end, 0, 0, 0}};
    for (const MaskedRegion& region : masks) {
        if (region.first_sample >= end || region.end_sample <= first) continue;
        edges.push_back({std::max(region.first_sample, first), 1, region.first_channel, region.end_channel});
        edges.push_back({std::min(region.end_sample, end), -1, region.first_channel, region.end_channel});
    }
    std::ranges::stable_sort(edges, {}, &Edge::sample);
    std::vector<int> layers(edges.size() > 1 ? channels : 0);
    std::int64_t clear = channels;
    read += end - first;
    for (const Edge& edge : edges) {
        spectra += clear > 0 ? edge.sample - first : 0;
        values += clear * (edge.sample - std::exchange(first, edge.sample));
        for (int c = edge.first_channel; c < edge.end_channel; ++c) {
            clear -= layers[c] == 0 ? 1 : 0;
            layers[c] += edge.step;
            clear += layers[c] == 0 ? 1 : 0;
        }
    }
}

void Exposure::describe(const Header& header, Summary& summary) const {
    const auto share = [&](std::int64_t of) {
        return static_cast<double>(values) / static_cast<double>(std::max<std::int64_t>(of, 1));
    };
    summary.seconds_read = static_cast<double>(read) * header.tsamp;
    summary.seconds_searched = static_cast<double>(spectra) * header.tsamp;
    summary.bandwidth_mhz = header.channel_mhz * share(spectra);
    summary.masked_share = read > 0 ? 1 - share(read) / header.channels() : 0;
}

Totals::Totals(const Header& header, const Extent& extent) : header_(header), first_(extent.first_sample) {
    summary_.device = extent.device;
    summary_.bandpass = extent.bandpass;
}

void Totals::add(const Records& records) {
    std::vector<MaskedRegion> masks = records.masks;
    masks.insert(masks.end(), records.open_masks.begin(), records.open_masks.end());
    exposure_.add(masks, first_ + exposure_.read, records.end_sample, header_.channels());
    exposure_.describe(header_, summary_);
    summary_.hits += std::ssize(records.hits);
    summary_.groups += std::ssize(records.groups);
    for (const Candidate& candidate : records.candidates)
        ++(candidate.reason.empty() ? summary_.accepted : summary_.rejected);
}

}  // namespace hd
