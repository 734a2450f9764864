#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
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
class Ring {
public:
    Ring() = default;
    /// Keeps at least `samples`, besides what kernels may write or read beyond their ends.
    Ring(Arena& arena, int rows, std::int64_t samples) : count_(rows) {
        constexpr std::int64_t line = kernels::vector_samples;
        const std::int64_t capacity = kernels::round_up(samples + 4 * line, 2 * line);
        // An odd number of cache lines from row to row spreads them over the cache's sets.
        rows_ = {arena.take<std::int16_t>(rows * (capacity + line)), capacity + line, static_cast<int>(capacity), 0};
    }

    [[nodiscard]] kernels::Rows from(std::int64_t sample) const {
        return rows_.from(static_cast<int>(sample % rows_.capacity));
    }
    [[nodiscard]] int rows() const { return count_; }

    void clear(kernels::Backend& backend) const {
        backend.fill(rows_.data, 0, count_ * rows_.stride * sizeof(std::int16_t));
    }
    void zero(kernels::Backend& backend, std::int64_t first, std::int64_t end) const {
        const kernels::Rectangle all{0, count_, 0, static_cast<int>(end - first)};
        if (end > first) backend.zero(from(first), {&all, 1});
    }

private:
    kernels::Rows rows_;
    int count_ = 0;
};

/// The same rows at resolutions that halve from each level to the next.
class Pyramid {
public:
    Pyramid() = default;
    explicit Pyramid(std::vector<Ring> levels) : levels_(std::move(levels)) {}
    /// Levels 0 to `top`, which all keep the time that `samples` of level 0 take.
    Pyramid(Arena& arena, int rows, int top, std::int64_t samples) {
        for (int level = 0; level <= top; ++level) levels_.emplace_back(arena, rows, (samples >> level) + 1);
    }

    [[nodiscard]] const Ring& operator[](int level) const { return levels_[level]; }
    [[nodiscard]] int top() const { return static_cast<int>(levels_.size()) - 1; }

    /// Carries new samples [first, end) of level 0 up through the levels.
    void build(kernels::Backend& backend, std::int64_t first, std::int64_t end) const {
        std::vector<kernels::Rows> views;
        views.reserve(levels_.size());
        for (const Ring& ring : levels_) views.push_back(ring.from(0));
        backend.halve(views, levels_.front().rows(), first, end);
    }
    void clear(kernels::Backend& backend) const {
        for (const Ring& ring : levels_) ring.clear(backend);
    }

private:
    std::vector<Ring> levels_;
};

}  // namespace hd
