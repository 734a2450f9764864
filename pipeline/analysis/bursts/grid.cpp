#include "pipeline/analysis/bursts/grid.hpp"

#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd::bursts {

Grid::Grid(const Window& window, std::int64_t row_channels, bool centred)
    : header(window.header),
      dm(window.dm),
      first_s(window.first_s),
      bin_s(window.bin_s),
      row_channels(row_channels),
      bins(window.bins),
      top_mhz_(window.channels.front().freq_mhz) {
    const auto& channels = window.channels;
    const double widest_mhz = 1.5 * static_cast<double>(row_channels) * header->channel_mhz;  // no row spans a gap
    for (std::size_t first = 0, end = 1; end <= channels.size(); ++end) {
        if (end < channels.size() && std::cmp_less(end - first, row_channels) &&
            channels[first].freq_mhz - channels[end].freq_mhz < widest_mhz)
            continue;
        add_row(window, std::exchange(first, end), end, centred);
    }
    const double middle_mhz = (low_mhz() + high_mhz()) / 2;
    for (Row& row : rows) {
        row.smear = delay_per_dm(row.freq_mhz - header->channel_mhz / 2, row.freq_mhz + header->channel_mhz / 2);
        row.scatter = square(square(middle_mhz / row.freq_mhz));
    }
}

void Grid::add_row(const Window& window, std::size_t first, std::size_t end, bool centred) {
    values.resize(values.size() + bins);
    weights.resize(values.size());
    const std::span sums = std::span(values).last(bins), counts = std::span(weights).last(bins);
    std::vector<Window::Channel> used;
    for (std::size_t c = first; c < end; ++c) {
        const auto own = window.values(c);
        if (std::ranges::all_of(own, [](float value) { return std::isnan(value); })) continue;
        used.push_back(window.channels[c]);
        for (int i = 0; i < bins; ++i) {
            sums[i] += std::isnan(own[i]) ? 0 : own[i];
            counts[i] += std::isnan(own[i]) ? 0.0F : 1.0F;
        }
    }
    if (used.empty()) used.assign(&window.channels[first], &window.channels[first] + (end - first));

    Row row{.channels = static_cast<int>(end - first),
            .low_mhz = window.channels[end - 1].freq_mhz - header->channel_mhz / 2,
            .high_mhz = window.channels[first].freq_mhz + header->channel_mhz / 2};
    const auto size = static_cast<double>(used.size());
    for (const Window::Channel& channel : used) {
        row.freq_mhz += channel.freq_mhz / size;
        row.delay += channel.delay / size;
        row.offset_s += channel.offset_s / size;
    }
    for (const Window::Channel& channel : used) {
        row.freq_variance += square(channel.freq_mhz - row.freq_mhz) / size;
        row.offset_variance += square(channel.offset_s - row.offset_s) / size;
    }
    const double count = std::reduce(counts.begin(), counts.end(), 0.0);
    for (int i = 0; i < bins; ++i) {
        sums[i] = counts[i] > 0 ? sums[i] / counts[i] : 0;
        counts[i] *= static_cast<float>(window.bin_samples);
    }
    row.weight = count * static_cast<double>(window.bin_samples);
    rows.push_back(row);
    if (centred) centre(rows.size() - 1);
}

void Grid::centre(std::size_t row) {
    const std::span own = std::span(values).subspan(row * bins, bins);
    const auto own_weights = weights_of(row);
    rows[row].weight = std::reduce(own_weights.begin(), own_weights.end(), 0.0);
    const double sum = std::transform_reduce(own.begin(), own.end(), own_weights.begin(), 0.0);
    for (int i = 0; i < bins; ++i) own[i] -= own_weights[i] > 0 ? static_cast<float>(sum / rows[row].weight) : 0;
}

Grid Grid::binned(int factor) const {
    Grid out;
    out.header = header;
    out.dm = dm;
    out.first_s = first_s;
    out.bin_s = bin_s * factor;
    out.bins = (bins + factor - 1) / factor;
    out.row_channels = row_channels;
    out.rows = rows;
    out.top_mhz_ = top_mhz_;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const auto own = values_of(row), own_weights = weights_of(row);
        for (int first = 0; first < bins; first += factor) {
            float sum = 0, weight = 0;
            for (int i = first; i < std::min(first + factor, bins); ++i) {
                sum += own_weights[i] * own[i];
                weight += own_weights[i];
            }
            out.values.push_back(weight > 0 ? sum / weight : 0);
            out.weights.push_back(weight);
        }
    }
    return out;
}

}  // namespace hd::bursts
