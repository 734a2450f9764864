#pragma once

// Checking, sampling and summing a table of points. Sums are taken in integers or in a fixed order, so that they do
// not depend on how threads are scheduled.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hd/points.hpp"
#include "kernels/group/checks.hpp"
#include "kernels/group/parallel.hpp"

namespace hd::group {

/// Each column's range over the rows row(0) to row(count - 1). Throws InputError at the first bad value.
template <class Executor, class RowOf>
std::vector<Range<float>> column_ranges(Executor& exec, Rows points, Index count, RowOf row) {
    const int dimensions = points.dimensions;
    const Index chunk = std::max(64, 4 * dimensions);
    // The least of each column, the least of its negative, and the first bad row.
    const auto store = filled(exec, 2 * dimensions + 1, ~std::uint32_t{0});
    std::uint32_t* minima = store.get();
    exec.each(chunks_of(count, chunk) * dimensions, [=] HD_LAMBDA(Index job) {
        const int column = job % dimensions;
        const Index first = job / dimensions * chunk;
        Range<float> range{value_limit, -value_limit};
        Index bad = -1;
        for (Index i = std::min(first + chunk, count) - 1; i >= first; --i) {
            const float value = points[row(i)][column];
            range = range | Range<float>{value, value};
            bad = std::abs(value) <= value_limit ? bad : row(i);
        }
        lower(minima[column], ordered(range.low));
        lower(minima[dimensions + column], ordered(-range.high));
        lower(minima[dimensions + dimensions], static_cast<std::uint32_t>(bad));
    });
    const auto found = fetch(exec, minima, 2 * dimensions + 1);
    if (const auto bad = static_cast<Index>(found.back()); bad >= 0) {
        check_values(fetch(exec, points[bad], dimensions), dimensions, "Point", bad);
    }
    std::vector<Range<float>> ranges(dimensions);
    for (int d = 0; d < dimensions; ++d) ranges[d] = {unordered(found[d]), -unordered(found[dimensions + d])};
    return ranges;
}

struct SameRow {
    HD_BOTH Index operator()(Index i) const { return i; }
};

/// Copies to the host up to `most` of the rows row(0) to row(count - 1), one from each of equal stretches.
template <class Executor, class RowOf>
std::vector<float> sample_rows(Executor& exec, Rows points, Index count, RowOf row, Index most) {
    const Index taken = std::min(count, most);
    const int dimensions = points.dimensions;
    const auto store = exec.template array<float>(static_cast<std::size_t>(taken) * dimensions);
    float* sample = store.get();
    exec.each(taken * dimensions, [=] HD_LAMBDA(Index job) {
        const Key which = job / dimensions;
        const auto i = static_cast<Index>(which * count / taken + random_bits(0, which) % (count / taken));
        sample[job] = points[row(i)][job % dimensions];
    });
    return fetch(exec, sample, static_cast<std::size_t>(taken) * dimensions);
}

/// Checked points in an executor's memory. Points so close together that their squared distances might underflow are
/// multiplied by a power of two.
template <class Executor>
struct Table {
    typename Executor::template Reached<float> reached;
    Array<Executor, float> scaled;
    Rows rows;
    float scale = 1;
    std::vector<Range<float>> ranges;

    Table(Executor& exec, Points points)
        : reached(exec.reach(points.values)),
          rows{reached.data, static_cast<Index>(points.count()), points.dimensions},
          ranges(column_ranges(exec, rows, rows.count, SameRow{})) {
        float extent = 0;
        float magnitude = 0;
        for (const auto [low, high] : ranges) {
            extent = std::max(extent, high - low);
            magnitude = std::max({magnitude, -low, high});
        }
        if (extent > 0 && extent < 1e-6F)
            magnify(exec, std::min({-std::ilogb(extent), 100 - std::ilogb(magnitude), 126}));
    }

    void magnify(Executor& exec, int exponent) {
        const float factor = scale = std::ldexp(1.0F, std::max(exponent, 0));
        const Rows from = rows;
        scaled = exec.template array<float>(static_cast<std::size_t>(from.count) * from.dimensions);
        float* to = scaled.get();
        exec.each(from.count, [=] HD_LAMBDA(Index i) {
            for (int d = 0; d < from.dimensions; ++d) to[from[i] - from.values + d] = from[i][d] * factor;
        });
        rows.values = to;
        for (auto& range : ranges) range = {range.low * factor, range.high * factor};
    }
};

/// A fixed-point number in two words, which threads can add to in any order with the same result.
struct Fixed {
    std::int64_t high, low;

    HD_BOTH Fixed operator-() const { return {-high, -low}; }
    HD_BOTH Fixed operator+(Fixed other) const { return {high + other.high, low + other.low}; }

    /// The low word of a float is 0 unless it is far smaller than the largest of its column.
    HD_BOTH void add_to(Fixed& sum) const {
        atomic(sum.high).fetch_add(high, relaxed);
        if (low != 0) atomic(sum.low).fetch_add(low, relaxed);
    }
};

/// Converts the values of one column to Fixed and back.
struct FixedScale {
    double high;  ///< units of the high word in 1
    double low;   ///< units of the low word in one of the high word

    [[nodiscard]] HD_BOTH Fixed fix(float value) const {
        const double units = value * high;
        const auto whole = static_cast<std::int64_t>(units);
        return {whole, static_cast<std::int64_t>((units - static_cast<double>(whole)) * low)};
    }
    [[nodiscard]] HD_BOTH float mean(Fixed sum, Index count) const {
        return static_cast<float>((static_cast<double>(sum.high) + static_cast<double>(sum.low) / low) / high / count);
    }
};

/// The finest scales at which `count` values of each range can be summed.
inline std::vector<FixedScale> fixed_scales(const std::vector<Range<float>>& ranges, Index count) {
    const int bits = 62 - static_cast<int>(std::bit_width(static_cast<unsigned>(count)));
    std::vector<FixedScale> scales(ranges.size());
    std::ranges::transform(ranges, scales.begin(), [&](Range<float> range) {
        const int exponent = std::ilogb(std::max({-range.low, range.high, 1e-38F})) + 1;
        return FixedScale{std::ldexp(1.0, bits - exponent), std::ldexp(1.0, bits)};
    });
    return scales;
}

/// The sum of term(0) to term(count - 1).
template <class Executor, class Term>
double total(Executor& exec, Index count, Term term) {
    constexpr Index chunk = 64;
    const Index chunks = chunks_of(count, chunk);
    const auto store = exec.template array<double>(chunks);
    double* sums = store.get();
    exec.each(chunks, [=] HD_LAMBDA(Index c) {
        double sum = 0;
        for (Index i = c * chunk; i < std::min((c + 1) * chunk, count); ++i) sum += term(i);
        sums[c] = sum;
    });
    const auto parts = fetch(exec, sums, chunks);
    return std::accumulate(parts.begin(), parts.end(), 0.0);
}

}  // namespace hd::group
