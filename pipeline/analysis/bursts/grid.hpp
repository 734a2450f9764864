#pragma once

#include <span>
#include <vector>

#include "pipeline/analysis/bursts/window.hpp"

namespace hd::bursts {

/// A window's values, averaged over neighbouring channels and bins. Each row says what a model must know to give the
/// same average, so that channels are averaged without loss.
struct Grid {
    struct Row {
        int channels = 0;  ///< with data or without
        double low_mhz = 0, high_mhz = 0;
        // Over the channels that have data:
        double freq_mhz = 0, delay = 0, offset_s = 0;
        double freq_variance = 0, offset_variance = 0;

        double smear = 0;    ///< s for each unit of DM, across one channel
        double scatter = 0;  ///< its scattering time over that in the middle of the band
        double weight = 0;   ///< of all its cells; 0 if it has no data
    };

    /// With `centred`, each row's mean is taken off.
    Grid(const Window& window, std::int64_t row_channels, bool centred = true);
    /// Takes a row's mean off, and sums its weight.
    void centre(std::size_t row);
    /// Averages `factor` bins at a time.
    [[nodiscard]] Grid binned(int factor) const;

    [[nodiscard]] std::span<const float> values_of(std::size_t row) const {
        return std::span(values).subspan(row * bins, bins);
    }
    [[nodiscard]] std::span<const float> weights_of(std::size_t row) const {
        return std::span(weights).subspan(row * bins, bins);
    }
    [[nodiscard]] double time_of(double bin) const { return first_s + bin * bin_s; }
    [[nodiscard]] double top_mhz() const { return top_mhz_; }
    [[nodiscard]] double low_mhz() const { return rows.back().low_mhz; }
    [[nodiscard]] double high_mhz() const { return rows.front().high_mhz; }

    const Header* header = nullptr;
    double dm = 0, first_s = 0, bin_s = 0;
    std::int64_t row_channels = 0;  ///< the most that a row may have
    int bins = 0;
    bool may_bin = true;         ///< false if the weights change too steeply for a model to follow an average of bins
    std::vector<Row> rows;       ///< from the highest frequency down
    std::vector<float> values;   ///< [row][bin], in the window's units; 0 without data
    std::vector<float> weights;  ///< [row][bin]: the samples averaged, which is the inverse of the value's variance

private:
    Grid() = default;
    void add_row(const Window& window, std::size_t first, std::size_t end, bool centred);

    double top_mhz_ = 0;
};

}  // namespace hd::bursts
