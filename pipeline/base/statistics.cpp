#include "pipeline/base/statistics.hpp"

#include <cmath>
#include <limits>
#include <vector>

namespace hd {

Interval best_interval(std::span<const float> values, std::span<const float> variances, int least, int most) {
    const int count = static_cast<int>(values.size());
    std::vector<float> totals(2 * (values.size() + 1));
    const auto sums = std::span(totals).first(count + 1);
    const auto noises = std::span(totals).last(count + 1);
    float sum = 0;
    float noise = 0;
    for (int i = 0; i < count; ++i) {
        sums[i + 1] = sum += values[i];
        noises[i + 1] = noise += variances.empty() ? 1 : variances[i];
    }
    const float floor = 1e-4F * noise + std::numeric_limits<float>::min();  // keeps masked runs at 0
    const auto [first, size, merit] =
        kernels::cpu::best_run(sums, noises.data(), floor, std::min(least, count), std::min(most, count));
    return {first, first + size, std::copysign(std::sqrt(std::abs(merit)), merit)};
}

}  // namespace hd
