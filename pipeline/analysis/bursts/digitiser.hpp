#pragma once

// A digitiser cuts off a bright burst: at its top level, or with few bits, well before. Each sample then says only that
// the power lay between two thresholds, and least squares becomes a step of Newton's method on that likelihood.

#include "pipeline/analysis/bursts/choose.hpp"

namespace hd::bursts {

/// The bits that the values were digitised to. A cut keeps 1, 2 or 4 of them in a byte.
int digitised_bits(const Source& source);

/// The share of a faint pulse's S/N that is left after digitising with the best thresholds.
double digitising_efficiency(int bits);

class Digitiser {
public:
    /// `grid` is that of the normalised `window`. All three must outlive it.
    Digitiser(const Source& source, int bits, const Window& window, const Grid& grid)
        : source_(source), bits_(bits), window_(window), grid_(grid) {}

    /// Whether least squares would make such a burst too faint.
    [[nodiscard]] bool cuts_off(const Solution& solution) const;
    /// The same, for a model that is yet to be solved.
    [[nodiscard]] bool cuts_off(const Model& start, double noise) const;
    /// As choose_model(), for the burst as it was before it was digitised. The levels are measured outside `signal`.
    ChosenModel choose(Model start, Interval signal, Interval times, double least_noise);
    /// For each bin, the sum over the channels of what the data lack of a model that choose() gave.
    [[nodiscard]] std::vector<double> shortfall(const Solution& solution) const;

private:
    /// The noise of one product of one channel.
    struct Column {
        double mean = 0, deviation = 0;
        std::vector<float> thresholds{};  ///< with few bits: under each level and above the last, in deviations
    };
    using Bins = std::pair<int, int>;

    [[nodiscard]] bool is_coarse() const { return bits_ <= 4; }
    [[nodiscard]] std::uint32_t top() const { return ~0U >> (32 - bits_); }
    void each_level(const auto& bins_of, const auto& visit) const;
    [[nodiscard]] std::vector<Bins> bright_bins(const Rendering& rendering) const;
    [[nodiscard]] std::vector<std::size_t> rows_of_channels() const;
    void measure_levels(Interval signal);
    [[nodiscard]] Grid linearised(const Solution& solution) const;
    [[nodiscard]] Solution settle(Solution solution, double noise) const;

    const Source& source_;
    int bits_;
    const Window& window_;
    const Grid& grid_;
    std::vector<Column> columns_;          ///< [channel][product]
    std::vector<Grid::Row> channel_rows_;  ///< each channel as a row of its own
};

}  // namespace hd::bursts
