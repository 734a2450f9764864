#pragma once

#include "kernels/rows.hpp"

namespace hd::kernels {

/// `sample` modulo `capacity`, which is never negative.
HD_BOTH int wrapped(std::int64_t sample, int capacity) {
    const auto rest = static_cast<int>(sample % capacity);
    return rest < 0 ? rest + capacity : rest;
}

/// A view of circular rows that each keep only as many samples as are read back in them. A sweep reaches the bottom of
/// the band last, so the rows there are short. Rows come in groups of one capacity.
struct DelayLines {
    struct Group {
        std::int64_t start;
        int capacity;
    };

    std::int16_t* data = nullptr;
    const Group* groups = nullptr;
    std::int64_t sample = 0;  ///< of the observation, at which the view was taken
    int per = 1;              ///< rows in a group
    bool bytes = false;       ///< the samples are std::int8_t; only a GPU's parts can be

    /// An odd number of cache lines from row to row spreads them over the cache's sets.
    static constexpr int stride_for(int capacity) { return capacity + vector_samples; }

    template <class T = std::int16_t>
    [[nodiscard]] HD_BOTH RowsOf<T> group(int number) const {
        const Group own = groups[number];
        return {reinterpret_cast<T*>(data) + own.start, stride_for(own.capacity), own.capacity,
                wrapped(sample, own.capacity)};
    }
    /// A view whose row 0 is that row.
    [[nodiscard]] HD_BOTH Rows row(int number) const {
        if (per == 1) return group(number);
        Rows rows = group(number / per);
        rows.data = rows.row(number % per);
        return rows;
    }
    [[nodiscard]] HD_BOTH DelayLines from(std::int64_t i) const { return {data, groups, sample + i, per, bytes}; }
};

/// The first `samples` of some rows, to be brought to the host.
struct RowFetch {
    DelayLines lines;
    int rows = 0, samples = 0;
    std::int64_t out = 0;  ///< where they begin among all that are fetched, as [row][sample]

    [[nodiscard]] constexpr std::int64_t end() const { return out + std::int64_t{rows} * samples; }
};

}  // namespace hd::kernels
