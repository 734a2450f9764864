#include "kernels/cuda/runner.cuh"
#include "kernels/group/label.hpp"

namespace hd::gpu {

std::vector<std::int32_t> label(int index, std::span<const Hit> hits, const Tolerances& tolerances,
                                Labelling labelling) {
    return run_on(index, [&](Runner& run) { return group::label(run, hits, tolerances, labelling); });
}

}  // namespace hd::gpu
