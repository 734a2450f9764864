#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/group/checks.hpp"

namespace hd::group {

void check_values(std::span<const float> values, int dimensions, const char* what, std::int64_t first_row) {
    for (std::int64_t j = 0; j < std::ssize(values); ++j) {
        if (std::abs(values[j]) <= value_limit) continue;
        throw InputError(
            fmt::format("{} {} has {} in column {}, where a number within {} of zero is needed. Correct or remove it.",
                        what, first_row + j / dimensions, values[j], j % dimensions, value_limit));
    }
}

InputError unsound(const Hit& hit, std::int64_t index) {
    return InputError{fmt::format(
        "Hit {} (time {} s, DM {}, width {} s, S/N {}, delays {} to {}) cannot be grouped. Its values must be numbers "
        "within 1e12 of zero, its width above 1e-12 and its delays in rising order. Correct or remove it.",
        index, hit.time, hit.dm, hit.width, hit.snr, hit.delay_top, hit.delay_bottom)};
}

void check_tolerances(const Tolerances& tolerances) {
    const auto [time, dm, width] = tolerances;
    if (time >= 1e-6F && dm >= 1e-6F && width >= 1 && std::max({time, dm, width}) <= 1e6F) return;
    throw ConfigError(
        fmt::format("Cannot group with tolerances of {} in time, {} in DM and {} in width. Use 1e-6 to "
                    "1e6 for time and DM, and 1 to 1e6 for the ratio of widths.",
                    time, dm, width));
}

void check_count(std::size_t count, const char* things) {
    constexpr std::size_t limit = 1'000'000'000;
    if (count <= limit) return;
    throw InputError(fmt::format("{} {} are more than the {} that one call takes. Split them.", count, things, limit));
}

}  // namespace hd::group
