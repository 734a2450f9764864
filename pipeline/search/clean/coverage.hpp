#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "pipeline/search/clean/masks.hpp"

namespace hd {

/// Remembers how many rows of each group held data at each time, so that a measurement knows its own noise.
class Coverage {
public:
    explicit Coverage(int groups) : steps_(groups) {}

    /// Takes the next stretch.
    void add(const Masks& masks);
    void forget(std::int64_t before);

    /// Adds up, over any groups, the mean number of rows with data in each of a run of bins.
    class Tally {
    public:
        /// Bins are `bin` samples long. Samples outside [first, end) count as masked.
        Tally(int bins, double bin, std::int64_t first, std::int64_t end);
        /// The first bin begins at sample `start` in the middle of the group, whose rows are spread over `blur`
        /// samples.
        void add(const Coverage& coverage, int group, double start, double blur);
        /// Writes the sums, and begins again.
        void take(std::span<float> weights);

    private:
        void bend(double at, double slope);

        double bin_;
        std::int64_t first_, end_;
        double base_ = 0;
        bool bent_ = false;
        std::vector<double> bends_;  ///< second differences
    };

private:
    struct Step {
        std::int64_t from;
        int rows;
    };

    std::vector<std::deque<Step>> steps_;  ///< [group]
};

}  // namespace hd
