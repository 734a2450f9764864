#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/search/clean/coverage.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

/// Where a picture lies in the data.
struct Frame {
    int level = 0;
    double bin_s = 0;
    double dm = 0;
    std::int64_t first = 0;  ///< the first bin, in samples of the level, in the highest channel
    int bins = 0;
    std::int64_t valid_first = 0, valid_end = 0;  ///< samples of the level outside these are left out
    int first_group = 0, end_group = 0;
    int per = 1;  ///< groups in each of its rows

    [[nodiscard]] int rows() const { return kernels::divide_up(end_group - first_group, per); }
    [[nodiscard]] double time_of(double bin) const { return (static_cast<double>(first) + bin) * bin_s; }
    [[nodiscard]] float bin_of(double time) const {
        return static_cast<float>(time / bin_s - static_cast<double>(first));
    }
};

/// A dedispersed picture. A value is a sum of channels of unit noise, and its weight is how many of them held data.
struct Patch {
    Patch(const Frame& where, std::span<const std::int32_t> counts, const Band& band, const Coverage& coverage);

    Frame frame;
    int rows, bins;
    std::vector<float> values, weights;  ///< [row][bin]
    std::vector<float> delay;            ///< [row]: its mean

    [[nodiscard]] std::span<float> values_of(int row) { return std::span(values).subspan(offset(row), bins); }
    [[nodiscard]] std::span<float> weights_of(int row) { return std::span(weights).subspan(offset(row), bins); }
    [[nodiscard]] std::size_t offset(int row) const { return static_cast<std::size_t>(row) * bins; }

    /// Takes off the level that a pulse of `width` bins at `centre` stands on, where there plainly is one: first that
    /// of the whole band, then that of each sixteenth.
    void level(float centre, float width);
    void drop(std::span<const int> dropped);
};

/// How much of a level measured as `significance` sigmas to take off. Taking off mere noise would add to it.
float trust_in_level(float significance);

}  // namespace hd
