#include "kernels/cpu/executor.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_sort.h>

#include <numeric>

namespace hd::cpu {

void Executor::share_out(std::int32_t count, const std::function<void(std::int32_t, std::int32_t)>& body) {
    tbb::parallel_for(tbb::blocked_range(0, count), [&](const auto& range) { body(range.begin(), range.end()); });
}

void Executor::sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count) {
    struct Pair {
        std::uint64_t key;
        std::int32_t value;
    };
    const auto pairs = array<Pair>(count);
    each(count, [&](std::int32_t i) { pairs[i] = {keys[i], values[i]}; });
    tbb::parallel_sort(pairs.get(), pairs.get() + count,
                       [](const Pair& a, const Pair& b) { return a.key != b.key ? a.key < b.key : a.value < b.value; });
    each(count, [&](std::int32_t i) {
        keys[i] = pairs[i].key;
        values[i] = pairs[i].value;
    });
}

void Executor::scan(std::int32_t* values, std::int32_t count) {
    std::exclusive_scan(values, values + count, values, 0);
}

}  // namespace hd::cpu
