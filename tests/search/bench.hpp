// Runs single kernels, on the GPU or with each instruction set that the CPU has.
#pragma once

#include <hwy/targets.h>

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <random>

#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "tests/search/searching.hpp"

namespace hd::test {

/// A backend and memory on it. Target 0 is the GPU; any other is a Highway target.
struct Bench {
    explicit Bench(std::int64_t target) : gpu(target == 0), backend(make(target)), arena(*backend, 256 << 20) {}
    Bench(const Bench&) = delete;
    Bench& operator=(const Bench&) = delete;
    ~Bench() { hwy::SetSupportedTargetsForTest(0); }

    static std::unique_ptr<kernels::Backend> make(std::int64_t target) {
#ifdef HODR_WITH_CUDA
        if (target == 0) return kernels::cuda_backend(0, kernels::Queue::own);
#endif
        hwy::SetSupportedTargetsForTest(target);
        return kernels::cpu_backend();
    }

    template <class T>
    std::vector<T> read(const T* from, std::size_t count) {
        std::vector<T> values(count);
        backend->download(values.data(), from, count * sizeof(T));
        return values;
    }

    using Table = std::vector<std::vector<int>>;  ///< [row][sample]

    /// Of `rows` rows of a view.
    Table read(const kernels::Rows& ring, int rows, int count) {
        kernels::Rows copy = ring;
        std::vector<std::int16_t> all = read(ring.data, rows * ring.stride);
        copy.data = all.data();
        Table table(rows, std::vector<int>(count));
        for (int r = 0; r < rows; ++r) {
            for (int i = 0; i < count; ++i) table[r][i] = copy.at(r, i);
        }
        return table;
    }

    /// As DelayLines::group, for the host.
    kernels::Rows group(kernels::DelayLines lines, int number) {
        const auto own = read(lines.groups + number, 1);
        lines.groups = own.data();
        return lines.group(0);
    }

    Table read(const kernels::DelayLines& lines, int rows, int count) {
        Table table;
        for (int r = 0; r < rows; r += lines.per) {
            std::ranges::move(read(group(lines, r / lines.per), std::min(lines.per, rows - r), count),
                              std::back_inserter(table));
        }
        return table;
    }

    /// Writes samples [first, end) of `table`, which begins at sample 0.
    void write(const DelayLineBuffer& ring, const Table& table, std::int64_t first, std::int64_t end) {
        const kernels::DelayLines lines = ring.from(first);
        for (int top = 0; top < std::ssize(table); top += lines.per) {
            const kernels::Rows rows = group(lines, top / lines.per);
            std::vector<std::int16_t> all = read(rows.data, lines.per * rows.stride);
            for (int r = 0; r < lines.per && top + r < std::ssize(table); ++r) {
                for (int i = 0; i < end - first; ++i)
                    all[r * rows.stride + rows.place(i)] = static_cast<std::int16_t>(table[top + r][first + i]);
            }
            backend->upload(rows.data, all.data(), all.size() * sizeof(std::int16_t));
        }
    }

    /// Its coarse channels keep at least `samples`, and wrap in different places.
    PyramidLevel level(const kernels::CoarseLayout& layout, int samples) {
        std::vector<std::int64_t> kept(layout.channels());
        for (int c = 0; c < layout.channels(); ++c) kept[c] = samples + c % 3 * 64;
        return {arena, layout, kept, kept};
    }

    bool gpu;
    std::unique_ptr<kernels::Backend> backend;
    Arena arena;
};

inline std::int64_t each_target(Device device) {
    hwy::SetSupportedTargetsForTest(0);
    std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
    // Any other runs the code of the next best.
    std::erase_if(targets,
                  [](std::int64_t target) { return (target & (HWY_AVX3 | HWY_AVX2 | HWY_STATIC_TARGET)) == 0; });
    if (device.is_cuda()) targets = {0};
    return GENERATE_COPY(from_range(targets));
}

/// Counts of white noise, none of them 0.
inline Bench::Table noise(int rows, int samples) {
    std::mt19937 random(rows);
    std::normal_distribution<double> normal(0, kernels::channel_sigma);
    Bench::Table table(rows, std::vector<int>(samples));
    for (auto& row : table)
        std::ranges::generate(row, [&] {
            const double value = normal(random);
            return static_cast<int>(std::abs(value) < 1 ? std::copysign(1, value) : std::round(value));
        });
    return table;
}

inline Plan plan_for(int channels, double top, double bandwidth, double tsamp, const Settings& settings) {
    const auto source = simulate({.channels = channels, .fch1 = top, .foff = -bandwidth / channels, .tsamp = tsamp});
    return {source->header(), Band(source->header(), {}), {}, 1 << 20, settings};
}

}  // namespace hd::test
