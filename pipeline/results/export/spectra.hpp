#pragma once

#include <cstdint>
#include <vector>

#include "hd/source.hpp"
#include "kernels/spectra.hpp"

namespace hd {

/// Holds a stretch of a source's packed spectra with their scales, as kernels::intensity() reads them.
class SpectraBuffer {
public:
    /// `first` is a multiple of 8. The view is valid until the next call.
    kernels::Spectra read(const Source& source, std::int64_t first, int count) {
        const Packing& packing = source.packing();
        const int channels = source.header().channels();
        bytes_.resize(packing.bytes(count, channels));
        source.read(first, count, reinterpret_cast<std::byte*>(bytes_.data()));
        kernels::Spectra spectra;
        spectra.data = bytes_.data();
        spectra.packing = packing;
        spectra.channels = channels;
        spectra.samples = count;
        if (packing.row_samples == 0) return spectra;

        spectra.row_phase = static_cast<int>(first % packing.row_samples);
        const auto size = static_cast<std::size_t>(packing.summed) * channels;
        const std::size_t rows = (spectra.row_phase + count + packing.row_samples - 1) / packing.row_samples;
        scales_.resize(rows * 2 * size);
        for (std::size_t row = 0; row < rows; ++row) {
            float* scale = &scales_[row * 2 * size];
            source.read_scales(first / packing.row_samples + static_cast<std::int64_t>(row), {scale, size},
                               {scale + size, size});
        }
        spectra.scales = scales_.data();
        return spectra;
    }

private:
    std::vector<std::uint8_t> bytes_;
    std::vector<float> scales_;
};

}  // namespace hd
