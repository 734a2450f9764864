#pragma once

#include <span>
#include <utility>
#include <vector>

#include "hd/header.hpp"
#include "hd/mask.hpp"
#include "kernels/layout.hpp"

namespace hd {

/// Neighbouring rows, taken together.
struct Span {
    int first = 0, end = 0;
    double delay = 0;   ///< their mean
    double extent = 0;  ///< the range of evenly spread delays that would scatter as theirs do
    double smear = 0;   ///< the mean delay across one channel

    [[nodiscard]] int size() const { return end - first; }
};

/// The channels that are searched, as rows from the highest frequency down. Delays are in seconds per unit of DM.
struct Band {
    /// Leaves out the channels that `mask` covers at all times. Throws InputError if that is all of them.
    Band(const Header& header, std::span<const MaskedRegion> mask);

    std::vector<int> channel;                    ///< [row]: its number in the file
    std::vector<int> row_of;                     ///< [channel]: its row, or -1
    std::vector<double> freq_mhz, delay, smear;  ///< [row]
    double channel_mhz = 0;

    int per_coarse = 1;        ///< rows in each coarse channel but the last
    std::vector<Span> coarse;  ///< coarse channels: the frequency resolution of cleaning and measuring
    std::vector<Span> parts;   ///< eighths of the band, from which sub-bands are put together

    [[nodiscard]] int rows() const { return static_cast<int>(channel.size()); }
    [[nodiscard]] int coarse_count() const { return static_cast<int>(coarse.size()); }
    [[nodiscard]] kernels::CoarseLayout layout() const { return {rows(), per_coarse}; }
    [[nodiscard]] Span span(int first, int end) const;
    /// The first and the end of the coarse channels that lie between two delays; at least one.
    [[nodiscard]] std::pair<int, int> coarse_between(double delay_top, double delay_bottom) const;
    /// The lowest and the highest frequency of coarse channels [first, end).
    [[nodiscard]] std::pair<float, float> edges_mhz(int first, int end) const;
    /// The delay of the upper edge of the rows from `row` on; for rows(), of the last row.
    [[nodiscard]] double edge(int row) const { return delay[row < rows() ? row : rows() - 1]; }
};

/// Cuts rows [first, end) into `count` spans, as equal as they can be.
std::vector<Span> split(const Band& band, int first, int end, int count);

}  // namespace hd
