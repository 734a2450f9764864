#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "hd/source.hpp"
#include "kernels/spectra.hpp"

namespace hd::inject {

/// Some of a source's packed spectra, which have been read to memory, to be looked at and changed value by value.
/// Samples are numbered as in the source. A column is product * channels + channel.
class Packed {
public:
    /// `first` is a multiple of 8, and so is `count` unless the source ends there.
    Packed(const Source& source, std::int64_t first, std::int64_t count, std::byte* data);

    /// Whether a spectrum is a recorder's filler, which a search masks. It goes by the data as they were at first.
    [[nodiscard]] bool lost(std::int64_t t) const { return lost_[t - first_] != 0; }

    [[nodiscard]] std::uint32_t code(std::int64_t t, int column) const {
        return kernels::packed_code(data_, packing_.bits, packing_.big_endian, index(t, column));
    }
    void set_code(std::int64_t t, int column, std::uint32_t code);

    /// Turns an integer's code into its level, counted from the lowest as 0, and back.
    [[nodiscard]] std::uint32_t flip_sign(std::uint32_t code) const { return code ^ sign_bit_; }

    /// What one step of a value is worth in intensity; 0 where the file flags it.
    [[nodiscard]] float scale(std::int64_t t, int column) const { return scales_.empty() ? 1 : row(t)[column]; }
    [[nodiscard]] double intensity(std::int64_t t, int column) const {
        const double value = kernels::decode(code(t, column), packing_.bits, packing_.kind);
        return scales_.empty() ? value : value * row(t)[column] + row(t)[columns_ + column];
    }

private:
    [[nodiscard]] std::int64_t index(std::int64_t t, int column) const { return (t - first_) * stride_ + column; }
    [[nodiscard]] const float* row(std::int64_t t) const {
        return &scales_[(t / packing_.row_samples - first_row_) * 2 * columns_];
    }

    Packing packing_;
    std::uint8_t* data_;
    std::int64_t first_, first_row_ = 0;
    std::int64_t stride_;   ///< values in a spectrum
    std::int64_t columns_;  ///< those that make total intensity
    std::uint32_t sign_bit_;
    std::vector<std::uint8_t> lost_;
    std::vector<float> scales_;  ///< [row][scale, offset][column]
};

}  // namespace hd::inject
