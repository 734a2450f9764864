#pragma once

#include <bit>
#include <cstring>
#include <span>

#include "hd/source.hpp"

namespace hd::input {

/// Packed values, one at a time.
class Values {
public:
    Values(std::span<const std::byte> data, const Packing& packing)
        : data_(data), bits_(packing.bits), big_endian_(packing.big_endian) {}

    [[nodiscard]] std::int64_t size() const { return std::ssize(data_) * 8 / bits_; }

    [[nodiscard]] double at(std::int64_t index, SampleKind kind) const {
        const std::byte* const first = &data_[index * bits_ / 8];
        auto word = std::to_integer<std::uint32_t>(*first);
        if (bits_ == 16) std::memcpy(&word, first, 2);
        if (bits_ == 32) std::memcpy(&word, first, 4);
        const auto lead = static_cast<int>(index * bits_ % 8);
        word = (big_endian_ ? __builtin_bswap32(word) << lead : word << (32 - bits_ - lead));
        if (kind == SampleKind::floating) return std::bit_cast<float>(word);
        if (kind == SampleKind::signed_integer) return static_cast<std::int32_t>(word) >> (32 - bits_);
        return word >> (32 - bits_);
    }

private:
    std::span<const std::byte> data_;
    int bits_;
    bool big_endian_;
};

}  // namespace hd::input
