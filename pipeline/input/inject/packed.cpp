#include "pipeline/input/inject/packed.hpp"

namespace hd::inject {

Packed::Packed(const Source& source, std::int64_t first, std::int64_t count, std::byte* data)
    : packing_(source.packing()),
      data_(reinterpret_cast<std::uint8_t*>(data)),
      first_(first),
      stride_(std::int64_t{packing_.products} * source.header().channels()),
      columns_(std::int64_t{packing_.summed} * source.header().channels()),
      sign_bit_(packing_.kind == SampleKind::signed_integer ? 1U << (packing_.bits - 1) : 0),
      lost_(count) {
    // Copies of a spectrum are sought among eight, which every way of cutting the reads keeps together.
    const kernels::Spectra spectra{.data = data_,
                                   .packing = packing_,
                                   .channels = source.header().channels(),
                                   .samples = static_cast<int>(count),
                                   .chunk = 8};
    for (int t = 0; t < spectra.samples; ++t) lost_[t] = kernels::is_missing(spectra, t);

    if (packing_.row_samples == 0) return;
    first_row_ = first / packing_.row_samples;
    const std::int64_t rows = (first + count - 1) / packing_.row_samples - first_row_ + 1;
    scales_.resize(rows * 2 * columns_);
    for (std::int64_t i = 0; i < rows; ++i) {
        const auto both = std::span(scales_).subspan(i * 2 * columns_, 2 * columns_);
        source.read_scales(first_row_ + i, both.first(columns_), both.last(columns_));
    }
}

void Packed::set_code(std::int64_t t, int column, std::uint32_t code) {
    const int bits = packing_.bits;
    const std::int64_t start = index(t, column) * bits;
    std::uint8_t* const bytes = data_ + start / 8;
    if (bits < 8) {
        const auto shift = packing_.big_endian ? 8 - bits - start % 8 : start % 8;
        *bytes = static_cast<std::uint8_t>((*bytes & ~(((1U << bits) - 1) << shift)) | code << shift);
    }
    for (int i = 0; i < bits / 8; ++i) {
        bytes[i] = static_cast<std::uint8_t>(code >> (packing_.big_endian ? bits - 8 - 8 * i : 8 * i));
    }
}

}  // namespace hd::inject
