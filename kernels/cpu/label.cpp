#include "kernels/group/label.hpp"

#include <thrust/scan.h>
#include <thrust/sort.h>

#include "kernels/cpu/runner.hpp"
#include "kernels/group/entry.hpp"

namespace hd::cpu {

void Runner::sort(std::uint64_t* keys, std::int32_t* values, std::int32_t count) {
    thrust::stable_sort_by_key(policy(), keys, keys + count, values);
}

void Runner::scan(std::int32_t* values, std::int32_t count) {
    thrust::exclusive_scan(policy(), values, values + count, values);
}

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling) {
    Runner run;
    return group::label(run, hits, tolerances, labelling);
}

}  // namespace hd::cpu
