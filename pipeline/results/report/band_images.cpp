#include "pipeline/results/report/band_images.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pipeline/input/masks/mask.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd::report {
namespace {

constexpr int most_mask_rows = 128;
constexpr int most_mask_columns = 256;
constexpr int most_bandpass_points = 1024;

/// The channels by rising frequency, in at most `most` shares of nearly equal size.
std::vector<std::vector<int>> share_out(const Header& header, int most) {
    const std::vector<int> order = input::ascending_channels(header);
    std::vector<std::vector<int>> shares(std::min(header.channels(), most));
    for (std::size_t i = 0; i < order.size(); ++i) shares[i * shares.size() / order.size()].push_back(order[i]);
    return shares;
}

/// Adds up masked rectangles on a coarse grid. Where they overlap it counts both, up to the whole of a cell.
class MaskGrid {
public:
    MaskGrid(const Header& header, std::int64_t first_sample, std::int64_t samples)
        : header_(header),
          shares_(share_out(header, most_mask_rows)),
          first_sample_(static_cast<double>(first_sample)),
          columns_(static_cast<int>(std::min<std::int64_t>(samples, most_mask_columns))),
          per_column_(static_cast<double>(samples) / columns_),
          cells_(shares_.size(), std::vector<float>(columns_)) {
        std::vector<std::size_t> row_of(header.channels());
        for (std::size_t row = 0; row < shares_.size(); ++row) {
            for (const int channel : shares_[row]) row_of[channel] = row;
        }
        for (int channel = 0; channel < header.channels(); ++channel) {
            if (runs_.empty() || runs_.back().row != row_of[channel]) runs_.push_back({channel, 0, row_of[channel]});
            runs_.back().end = channel + 1;
        }
    }

    void add(const MaskedRegion& region) {
        const auto column_of = [&](std::int64_t sample) {
            return std::clamp<double>((static_cast<double>(sample) - first_sample_) / per_column_, 0, columns_);
        };
        const double left = column_of(region.first_sample);
        const double right = column_of(region.end_sample);
        for (auto run = std::ranges::upper_bound(runs_, region.first_channel, {}, &Run::end);
             run != runs_.end() && run->first < region.end_channel; ++run) {
            const double height =
                (std::min(run->end, region.end_channel) - std::max(run->first, region.first_channel)) /
                static_cast<double>(shares_[run->row].size());
            for (int column = static_cast<int>(left); column < right; ++column) {
                cells_[run->row][column] +=
                    static_cast<float>(height * (std::min(column + 1.0, right) - std::max<double>(column, left)));
            }
        }
    }

    [[nodiscard]] Image image(const Observation& observation) const {
        Image image;
        image.columns = columns_;
        image.left = observation.first_s;
        image.right = observation.end_s;
        for (std::size_t row = 0; row < shares_.size(); ++row) {
            image.add_row(header_.freq_mhz[shares_[row].front()] - header_.channel_mhz / 2,
                          header_.freq_mhz[shares_[row].back()] + header_.channel_mhz / 2, cells_[row],
                          (observation.high_mhz - observation.low_mhz) / most_mask_rows);
        }
        return image;
    }

private:
    /// Channels that follow one another in the file, and share a row.
    struct Run {
        int first, end;
        std::size_t row;
    };

    const Header& header_;
    std::vector<std::vector<int>> shares_;
    std::vector<Run> runs_;
    double first_sample_;
    int columns_;
    double per_column_;  ///< samples
    std::vector<std::vector<float>> cells_;
};

}  // namespace

BandImages::BandImages(const Observation& observation) {
    if (observation.channels == 0) return;
    const Store store(observation.store);
    const Header& header = store.origin().header;
    const Extent& extent = store.origin().extent;
    if (const std::int64_t samples = std::llround(observation.summary.seconds_read / header.tsamp); samples > 0) {
        MaskGrid grid(header, extent.first_sample, samples);
        store.each_stretch(false, [&](const Records& records) {
            for (const MaskedRegion& region : records.masks) grid.add(region);
        });
        mask = grid.image(observation);
    }

    const std::vector<float> bandpass = store.summary().bandpass;
    if (bandpass.size() != header.freq_mhz.size()) return;
    for (const std::vector<int>& share : share_out(header, most_bandpass_points)) {
        double sum = 0;
        int known = 0;
        for (const int channel : share) {
            if (!std::isfinite(bandpass[channel])) continue;
            sum += bandpass[channel];
            ++known;
        }
        freq_mhz.push_back(static_cast<float>(header.freq_mhz[share.front()] + header.freq_mhz[share.back()]) / 2);
        level.push_back(known > 0 ? static_cast<float>(sum / known) : NAN);
    }
}

}  // namespace hd::report
