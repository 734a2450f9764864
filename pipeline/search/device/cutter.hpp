#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/search/device/memory.hpp"

namespace hd {

/// Collects pictures to cut from rings, and fetches them from the device all at once.
class Cutter {
public:
    /// Rows [first_row, end_row) of a ring, summed `per` at a time, over `bins` samples from `first` at zero delay.
    struct Order {
        const Ring* ring;
        std::int64_t valid_first, valid_end;  ///< samples outside these count as zero; the ring must hold those inside
        std::int64_t first;
        int bins;
        int first_row, end_row, per;
        double slope = 0;  ///< samples for each unit of delay
    };

    /// Returns the picture's number.
    int add(const Order& order) {
        const std::int64_t valid = std::max<std::int64_t>(order.valid_end - order.valid_first, 0);
        const auto first =
            static_cast<int>(std::clamp<std::int64_t>(order.first - order.valid_first, -(1 << 30), valid));
        cuts_.push_back({order.ring->from(order.valid_first), order.slope, order.first_row, order.end_row, order.per,
                         first, order.bins, static_cast<int>(valid), size_});
        size_ += static_cast<std::int64_t>(cuts_.back().out_rows()) * order.bins;
        return static_cast<int>(cuts_.size()) - 1;
    }

    /// `delay` is on the device, [row]; it may be null if every slope is 0.
    void fetch(kernels::Backend& backend, const double* delay = nullptr) {
        if (std::ssize(values_) < size_) values_.resize(size_);
        if (size_ > 0) backend.cut(cuts_, delay, std::span(values_).first(size_));
    }

    /// [row][bin], in the ring's counts.
    [[nodiscard]] std::span<const std::int32_t> operator[](int picture) const {
        const kernels::Cut& cut = cuts_[picture];
        return std::span(values_).subspan(cut.out, static_cast<std::size_t>(cut.out_rows()) * cut.bins);
    }

    void clear() {
        cuts_.clear();
        size_ = 0;
    }

private:
    std::vector<kernels::Cut> cuts_;
    std::vector<std::int32_t> values_;
    std::int64_t size_ = 0;
};

}  // namespace hd
