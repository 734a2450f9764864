#include "pipeline/search/condition/raw_spectra.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd {

void read_scales(const Source& source, std::int64_t first, kernels::Spectra& spectra, std::vector<float>& scales) {
    const int row_samples = spectra.packing.row_samples;
    spectra.row_phase = static_cast<int>(first % row_samples);
    const int rows = kernels::divide_up(spectra.row_phase + spectra.samples, row_samples);
    const std::int64_t size = std::int64_t{2} * spectra.packing.summed * spectra.channels;
    scales.resize(rows * size);
    tbb::parallel_for(0, rows, [&](int row) {
        const auto both = std::span(scales).subspan(row * size, size);
        source.read_scales(first / row_samples + row, both.first(size / 2), both.last(size / 2));
    });
}

void RawSpectra::read(const Source& source, std::int64_t first, std::int64_t end) {
    first_ = first / 8 * 8;
    spectra_ = {
        .packing = source.packing(), .channels = source.header().channels(), .samples = static_cast<int>(end - first_)};
    bytes_.resize(spectra_.packing.bytes(spectra_.samples, spectra_.channels));
    source.read(first_, spectra_.samples, reinterpret_cast<std::byte*>(bytes_.data()));
    if (spectra_.packing.row_samples > 0) read_scales(source, first_, spectra_, scales_);
    spectra_.data = bytes_.data();
    spectra_.scales = scales_.data();
}

/// The median over short pieces of many channels, which neither interference nor a pulse can move.
float measure_skewness(const Source& source, std::int64_t first, std::int64_t end) {
    constexpr int length = 128;
    constexpr int pieces = 4;
    constexpr int most_channels = 64;
    constexpr float of_one_square = 2.83F;  // no detected power has more
    end = std::min(end, first + std::int64_t{pieces} * length);
    RawSpectra spectra;
    spectra.read(source, first, end);
    const int channels = source.header().channels();
    std::vector<float> found;
    for (std::int64_t start = first; start + length <= end; start += length) {
        for (int c = 0; c < channels; c += kernels::divide_up(channels, most_channels)) {
            std::array<double, length> values{};
            for (int i = 0; i < length; ++i) values[i] = spectra.at(start + i, c);
            const double mean = std::reduce(values.begin(), values.end()) / length;
            double second = 0;
            double third = 0;
            for (const double value : values) {
                second += square(value - mean) / length;
                third += square(value - mean) * (value - mean) / length;
            }
            if (const double skewness = third / std::pow(second, 1.5); std::isfinite(skewness)) {
                found.push_back(static_cast<float>(skewness));
            }
        }
    }
    return std::clamp(median(found), 0.0F, of_one_square);
}

}  // namespace hd
