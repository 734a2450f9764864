#pragma once

#include <utility>

#include "hd/source.hpp"

namespace hd {

/// A source under another header.
class Relabelled final : public Source {
public:
    Relabelled(const Source& data, Header header) : data_(data), header_(std::move(header)) {}

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return data_.packing(); }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override { data_.read(first, count, out); }
    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        data_.read_scales(row, scale, offset);
    }
    [[nodiscard]] std::int64_t available() const override { return data_.available(); }
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override { return data_.await(samples); }
    [[nodiscard]] std::int64_t first() const override { return data_.first(); }
    void hold(std::int64_t samples) const override { data_.hold(samples); }
    void release(std::int64_t before) const override { data_.release(before); }

private:
    const Source& data_;
    Header header_;
};

}  // namespace hd
