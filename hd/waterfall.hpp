#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "hd/mask.hpp"
#include "hd/source.hpp"

namespace hd {

struct WaterfallOptions {
    double first_s = 0, end_s = 0;  ///< in the highest channel, from the start of the file
    double dm = 0;
    std::int64_t bin_samples = 1, bin_channels = 1;  ///< averaged into one cell
    /// Scale each channel by the mean and the noise that it has around this stretch; or else keep the data's own units.
    bool normalise = true;
};

/// A dedispersed stretch of data. Channels are shifted by whole samples.
struct Waterfall {
    double first_s = 0;  ///< when the first bin begins, in the highest channel
    double bin_s = 0;
    int bins = 0;
    std::vector<double> freq_mhz;  ///< of each row, the highest first
    std::vector<float> values;  ///< [row][bin]; in units of a cell's noise if normalised; NaN where there are no data
};

/// Leaves out `masks`. Throws ConfigError, also for over 2^28 cells, and InputError.
Waterfall read_waterfall(const Source& source, const WaterfallOptions& options,
                         std::span<const MaskedRegion> masks = {});

/// From the data that a run.sqlite was made of, which are in `data_folder` if they were moved. With `masked`, it leaves
/// out what the search did.
Waterfall read_waterfall(const std::filesystem::path& store, const WaterfallOptions& options, bool masked,
                         const std::filesystem::path& data_folder = {});

}  // namespace hd
