#include "pipeline/search/plan/band.hpp"

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "kernels/tree.hpp"

namespace hd {

Band::Band(const Header& header, std::span<const MaskedRegion> mask)
    : row_of(header.channels(), 0), channel_mhz(header.channel_mhz) {
    for (const MaskedRegion& region : mask) {
        if (region.first_sample > 0 || region.end_sample < header.samples) continue;
        std::fill(row_of.begin() + region.first_channel, row_of.begin() + region.end_channel, -1);
    }
    for (int c = 0; c < header.channels(); ++c) {
        if (row_of[c] == 0) channel.push_back(c);
    }
    if (channel.empty()) {
        throw InputError(fmt::format("{}: --zap and --mask leave none of its {} channels. Mask fewer.", header.file,
                                     header.channels()));
    }
    std::ranges::stable_sort(channel, std::greater(), [&](int c) { return header.freq_mhz[c]; });
    const double top = std::ranges::max(header.freq_mhz);
    for (int row = 0; row < rows(); ++row) {
        const double freq = header.freq_mhz[channel[row]];
        row_of[channel[row]] = row;
        freq_mhz.push_back(freq);
        delay.push_back(delay_per_dm(freq, top));
        smear.push_back(2 * dispersion_constant * channel_mhz / (freq * freq * freq));
    }
    // Cleaning costs as much for a coarse channel as for four rows, so they are only that fine in a band of few.
    per_coarse = std::max(kernels::divide_up(rows(), kernels::most_coarse_channels), std::min(rows() / 64, 4));
    for (int first = 0; first < rows(); first += per_coarse) {
        coarse.push_back(span(first, std::min(first + per_coarse, rows())));
    }
    parts = split(*this, 0, rows(), std::min(rows(), kernels::most_parts));
}

Span Band::span(int first, int end) const {
    Span result{first, end};
    for (int row = first; row < end; ++row) {
        result.delay += delay[row] / result.size();
        result.smear += smear[row] / result.size();
    }
    double squares = 0;
    for (int row = first; row < end; ++row) squares += (delay[row] - result.delay) * (delay[row] - result.delay);
    result.extent = result.size() > 1 ? std::sqrt(12 * squares / result.size()) : 0;
    return result;
}

std::pair<int, int> Band::coarse_between(double delay_top, double delay_bottom) const {
    constexpr double rounding = 1e-6;  // hits hold delays as floats
    const auto above = [&](double limit) {
        return static_cast<int>(std::ranges::lower_bound(coarse, limit, {}, &Span::delay) - coarse.begin());
    };
    const int first = std::min(above(delay_top * (1 - rounding)), coarse_count() - 1);
    const bool to_bottom = delay_bottom >= delay.back() * (1 - rounding);
    return {first, to_bottom ? coarse_count() : std::max(above(delay_bottom * (1 - rounding)), first + 1)};
}

std::pair<float, float> Band::edges_mhz(int first, int end) const {
    return {freq_mhz[coarse[end - 1].end - 1] - channel_mhz / 2, freq_mhz[coarse[first].first] + channel_mhz / 2};
}

std::vector<Span> split(const Band& band, int first, int end, int count) {
    std::vector<Span> spans;
    spans.reserve(count);
    for (int i = 0; i < count; ++i) {
        spans.push_back(band.span(first + (end - first) * i / count, first + (end - first) * (i + 1) / count));
    }
    return spans;
}

}  // namespace hd
