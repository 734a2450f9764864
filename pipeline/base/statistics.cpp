#include "pipeline/base/statistics.hpp"

#include <cmath>
#include <limits>
#include <vector>

namespace hd {

Interval best_interval(std::span<const float> values, std::span<const float> variances, int least, int most) {
    const int count = static_cast<int>(values.size());
    std::vector<float> sums(count + 1);
    std::vector<float> noises(count + 1);
    std::vector<float> merits(count);
    for (int i = 0; i < count; ++i) {
        sums[i + 1] = sums[i] + values[i];
        noises[i + 1] = noises[i] + (variances.empty() ? 1 : variances[i]);
    }
    const float floor = 1e-4F * noises.back() + std::numeric_limits<float>::min();  // keeps masked runs at 0
    Interval best;
    float highest = -std::numeric_limits<float>::infinity();
    for (int size = std::min(least, count); size <= std::min(most, count); ++size) {
        int better = 0;
        for (int i = 0; i + size <= count; ++i) {
            const float sum = sums[i + size] - sums[i];
            merits[i] = sum * std::abs(sum) / std::max(noises[i + size] - noises[i], floor);
            better += merits[i] > highest ? 1 : 0;
        }
        if (better == 0) continue;
        const auto first = static_cast<int>(std::max_element(merits.begin(), merits.end() - size + 1) - merits.begin());
        highest = merits[first];
        best = {first, first + size, std::copysign(std::sqrt(std::abs(highest)), highest)};
    }
    return best;
}

}  // namespace hd
