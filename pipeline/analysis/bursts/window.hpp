#pragma once

// A stretch of raw data along a sweep. Its times are those of the highest channel, from the start of the file.

#include <algorithm>
#include <span>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/mask.hpp"
#include "hd/source.hpp"
#include "pipeline/results/export/spectra.hpp"

namespace hd {
class Store;
}

namespace hd::bursts {

struct Interval {
    double first_s = 0, end_s = 0;

    [[nodiscard]] double length_s() const { return end_s - first_s; }
    [[nodiscard]] double middle_s() const { return (first_s + end_s) / 2; }
    [[nodiscard]] bool holds(double time_s) const { return time_s >= first_s && time_s <= end_s; }
    [[nodiscard]] bool holds(const Interval& other) const { return holds(other.first_s) && holds(other.end_s); }
    [[nodiscard]] Interval widened(double by_s) const { return {first_s - by_s, end_s + by_s}; }
    [[nodiscard]] Interval with(const Interval& other) const {
        return {std::min(first_s, other.first_s), std::max(end_s, other.end_s)};
    }
};

/// What the user and the cleaning left out of a stored search.
std::vector<MaskedRegion> masks_of(const Store& store);

class Window {
public:
    struct Channel {
        int number = 0;  ///< in the file
        double freq_mhz = 0;
        double delay = 0;  ///< s for each unit of DM
        std::int64_t first_sample = 0;
        double offset_s = 0;  ///< by which its bins are late, for being shifted by whole samples
    };

    /// Reads at least `times`, and averages `bin_samples` at a time. What `masks` cover is missing.
    /// `source` must outlive the window.
    Window(const Source& source, double dm, Interval times, std::int64_t bin_samples,
           std::span<const MaskedRegion> masks);

    /// Makes the sweep of another candidate missing, with `blanked_widths` on either side.
    static constexpr double blanked_widths = 2.5;
    void blank(const Candidate& other);
    /// Scales each channel to the noise of one sample, as measured outside `signal`. A channel without noise becomes
    /// missing, and so do wild values outside `kept`.
    void normalise(Interval signal, Interval kept);

    /// Calls `visit(spectra, t, channel, bin)` for each sample of each channel's bins [first, end), as `bins_of` gives
    /// them.
    void each_sample(const Source& source, const auto& bins_of, const auto& visit) const;

    [[nodiscard]] int bin_at(double time_s) const;
    [[nodiscard]] std::span<const float> values(std::size_t channel) const {
        return std::span(values_).subspan(channel * bins, bins);
    }

    const Header* header;
    double dm;
    std::int64_t bin_samples;
    double first_s, bin_s;
    int bins;
    std::vector<Channel> channels;  ///< from the highest frequency down

private:
    void read(const Source& source);
    void blank(std::size_t channel, std::int64_t first_sample, std::int64_t end_sample);

    std::vector<float> values_;  ///< [channel][bin]; NaN where missing
};

void Window::each_sample(const Source& source, const auto& bins_of, const auto& visit) const {
    constexpr std::int64_t spectra_per_read = 256;
    std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
    std::int64_t earliest = endless, latest = 0;
    for (std::size_t c = 0; c < channels.size(); ++c) {
        const auto [first, end] = bins_of(c);
        ranges.emplace_back(channels[c].first_sample + first * bin_samples,
                            channels[c].first_sample + end * bin_samples);
        if (first == end) continue;
        earliest = std::min(earliest, ranges.back().first);
        latest = std::max(latest, ranges.back().second);
    }
    const std::int64_t end = std::min(latest, header->samples);
    SpectraBuffer buffer;
    for (std::int64_t first = std::max<std::int64_t>(earliest, 0) / 8 * 8; first < end; first += spectra_per_read) {
        const auto count = static_cast<int>(std::min(spectra_per_read, end - first));
        const kernels::Spectra spectra = buffer.read(source, first, count);
        for (std::size_t c = 0; c < channels.size(); ++c) {
            const std::int64_t from = std::max(ranges[c].first, first), to = std::min(ranges[c].second, first + count);
            if (from >= to) continue;
            const std::int64_t past = from - channels[c].first_sample;
            auto bin = static_cast<int>(past / bin_samples);
            std::int64_t left = bin_samples - past % bin_samples;
            for (auto t = static_cast<int>(from - first); t < to - first; ++t) {
                visit(spectra, t, c, bin);
                if (--left > 0) continue;
                left = bin_samples;
                ++bin;
            }
        }
    }
}

}  // namespace hd::bursts
