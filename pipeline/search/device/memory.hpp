#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/backend.hpp"

namespace hd {

/// Hands out all of a search's device memory from one allocation. Without a backend it only counts, so building the
/// stages on it tells what they need.
class Arena {
public:
    Arena() = default;
    Arena(kernels::Backend& backend, std::size_t bytes) : backend_(&backend), memory_(backend.allocate(bytes)) {}

    /// Zeroed memory for `count` values.
    template <class T>
    T* take(std::int64_t count) {
        const std::size_t at = used_;
        used_ += kernels::round_up<std::size_t>(count * sizeof(T) + 1, 256);
        return memory_ ? reinterpret_cast<T*>(memory_.get() + at) : nullptr;
    }

    template <class T>
    const T* copy(const std::vector<T>& values) {
        T* to = take<T>(std::ssize(values));
        if (memory_ && !values.empty()) backend_->upload(to, values.data(), values.size() * sizeof(T));
        return to;
    }

    [[nodiscard]] kernels::Backend* backend() const { return backend_; }
    [[nodiscard]] std::size_t used() const { return used_; }

private:
    kernels::Backend* backend_ = nullptr;
    std::shared_ptr<std::byte> memory_;
    std::size_t used_ = 0;
};

/// Rows that each keep the latest samples of an endless stream, addressed by absolute sample number.
template <class T>
class RowBufferOf {
public:
    RowBufferOf() = default;
    /// Keeps at least `samples`, besides what kernels may write or read beyond their ends.
    RowBufferOf(Arena& arena, int rows, std::int64_t samples) : count_(rows) {
        constexpr std::int64_t line = kernels::vector_samples;
        const std::int64_t capacity = kernels::round_up(samples + 4 * line, 2 * line);
        // An odd number of cache lines from row to row spreads them over the cache's sets.
        rows_ = {arena.take<T>(rows * (capacity + line)), capacity + line, static_cast<int>(capacity), 0};
    }

    [[nodiscard]] kernels::RowsOf<T> from(std::int64_t sample) const {
        return rows_.from(static_cast<int>(sample % rows_.capacity));
    }
    [[nodiscard]] int rows() const { return count_; }

    void clear(kernels::Backend& backend) const { backend.fill(rows_.data, 0, count_ * rows_.stride * sizeof(T)); }

    void zero(kernels::Backend& backend, std::int64_t first, std::int64_t end) const {
        constexpr int halves = sizeof(T) / 2;
        const kernels::Rows all{reinterpret_cast<std::int16_t*>(rows_.data), halves * rows_.stride,
                                halves * rows_.capacity, halves * from(first).origin};
        if (end > first) backend.zero(all, count_, halves * static_cast<int>(end - first));
    }

private:
    kernels::RowsOf<T> rows_;
    int count_ = 0;
};

using RowBuffer = RowBufferOf<std::int16_t>;

/// One level of the pyramid: the channels at one time resolution, and what cleaning made of them (kernels/clean.hpp).
struct PyramidLevel {
    RowBuffer channels, lasting, weights, baselines;
};

/// Its resolutions halve from each level to the next.
using Pyramid = std::vector<PyramidLevel>;

}  // namespace hd
