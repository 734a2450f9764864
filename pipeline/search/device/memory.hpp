#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"
#include "pipeline/search/plan/batching.hpp"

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

/// Puts the tables on the device.
inline kernels::Batches copy_batches(const BatchPlan& plan, Arena& arena) {
    return {arena.copy(plan.batches), arena.copy(plan.windows), arena.copy(plan.sums),
            static_cast<int>(plan.batches.size())};
}

/// The capacity of a row that keeps at least `samples`, besides what kernels may write or read beyond their ends.
constexpr int capacity_for(std::int64_t samples) {
    constexpr std::int64_t line = kernels::vector_samples;
    return static_cast<int>(kernels::round_up(samples + 4 * line, 2 * line));
}

/// Rows that each keep the latest samples of an endless stream, addressed by absolute sample number.
template <class T>
class RowBufferOf {
public:
    RowBufferOf() = default;
    RowBufferOf(Arena& arena, int rows, std::int64_t samples) : count_(rows) {
        const std::int64_t stride = kernels::DelayLines::stride_for(capacity_for(samples));
        rows_ = {arena.take<T>(rows * stride), stride, capacity_for(samples), 0};
    }

    [[nodiscard]] kernels::RowsOf<T> from(std::int64_t sample) const {
        return rows_.from(static_cast<int>(sample % rows_.capacity));
    }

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

/// The memory of kernels::DelayLines.
class DelayLineBuffer {
public:
    DelayLineBuffer() = default;
    /// `samples` is [group]. Each has `per` of the rows, or the rest of them.
    DelayLineBuffer(Arena& arena, std::span<const std::int64_t> samples, int rows, int per = 1, bool bytes = false)
        : count_(rows) {
        std::vector<kernels::DelayLines::Group> groups;
        groups.reserve(samples.size());
        for (const std::int64_t kept : samples) {
            groups.push_back({size_, capacity_for(kept)});
            size_ += std::int64_t{per} * kernels::DelayLines::stride_for(capacity_for(kept));
        }
        if (bytes) size_ /= 2;
        lines_ = {.data = arena.take<std::int16_t>(size_), .groups = arena.copy(groups), .per = per, .bytes = bytes};
    }

    [[nodiscard]] kernels::DelayLines from(std::int64_t sample) const { return lines_.from(sample); }
    [[nodiscard]] int rows() const { return count_; }

    void clear(kernels::Backend& backend) const {
        if (size_ > 0) backend.fill(lines_.data, 0, size_ * sizeof(std::int16_t));
    }

    void zero(kernels::Backend& backend, std::int64_t first, std::int64_t end) const {
        if (end > first) backend.zero(from(first), count_, static_cast<int>(end - first));
    }

private:
    kernels::DelayLines lines_;
    std::int64_t size_ = 0;
    int count_ = 0;
};

/// One level of the pyramid: the channels at one time resolution, and what cleaning made of them (kernels/clean.hpp).
struct PyramidLevel {
    /// What it keeps of each is [coarse channel], or empty for none.
    PyramidLevel(Arena& arena, const kernels::CoarseLayout& layout, std::span<const std::int64_t> of_channels,
                 std::vector<std::int64_t> of_tables) {
        if (!of_channels.empty()) channels = {arena, of_channels, layout.rows, layout.per};
        if (of_tables.empty()) return;
        of_tables.resize(kernels::divide_up(kernels::measuring_rows(layout), 2), std::ranges::max(of_tables));
        tables = {arena, of_tables, kernels::measuring_rows(layout), 2};
    }

    DelayLineBuffer channels, tables;
};

/// Its resolutions halve from each level to the next.
using Pyramid = std::vector<PyramidLevel>;

}  // namespace hd
