#include "kernels/group/label.hpp"

#include <oneapi/tbb/parallel_sort.h>
#include <thrust/scan.h>

#include "kernels/cpu/runner.hpp"
#include "kernels/group/entry.hpp"

namespace hd::cpu {

void Runner::sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count) {
    // Thrust's sort for oneTBB binds references to null pointers, which is undefined.
    struct Pair {
        std::uint64_t key;
        std::int32_t value;
    };
    Runner run;
    const auto pairs = array<Pair>(count);
    group::each(run, count, [&](std::int32_t i) { pairs[i] = {keys[i], values[i]}; });
    tbb::parallel_sort(pairs.get(), pairs.get() + count,
                       [](const Pair& a, const Pair& b) { return a.key != b.key ? a.key < b.key : a.value < b.value; });
    group::each(run, count, [&](std::int32_t i) {
        keys[i] = pairs[i].key;
        values[i] = pairs[i].value;
    });
}

void Runner::scan(std::int32_t* values, std::int32_t count) {
    thrust::exclusive_scan(policy(), values, values + count, values);
}

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling) {
    Runner run;
    return group::label(run, hits, tolerances, labelling);
}

}  // namespace hd::cpu
