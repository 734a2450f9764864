#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/source.hpp"
#include "kernels/spectra.hpp"

namespace hd {

/// Fills `scales` for `spectra`, which begin at sample `first`, and sets their row_phase.
void read_scales(const Source& source, std::int64_t first, kernels::Spectra& spectra, std::vector<float>& scales);

/// Spectra as they came, in host memory.
class RawSpectra {
public:
    /// Reads those from `first` to `end`, in place of any before.
    void read(const Source& source, std::int64_t first, std::int64_t end);

    [[nodiscard]] float at(std::int64_t sample, int channel) const {
        return kernels::intensity(spectra_, static_cast<int>(sample - first_), channel);
    }

private:
    std::int64_t first_ = 0;
    std::vector<std::uint8_t> bytes_;
    std::vector<float> scales_;
    kernels::Spectra spectra_;
};

/// The skewness of one sample's noise, judged from the first few of these spectra. Power that was averaged over few
/// degrees of freedom has a long tail, and so do its sums.
float measure_skewness(const Source& source, std::int64_t first, std::int64_t end);

/// What noise of this skewness adds to a peak that would otherwise have `snr`: the first Cornish-Fisher term.
constexpr float skew_excess(float skewness, float snr) { return skewness * (snr * snr - 1) / 6; }

}  // namespace hd
