#include "kernels/cuda/runner.cuh"
#include "kernels/group/dbscan.hpp"
#include "kernels/group/kmeans.hpp"
#include "kernels/group/tsne.hpp"

namespace hd::gpu {

DbscanResult dbscan(int index, Points points, std::span<const std::int32_t> lengths, double eps, int min_points) {
    return run_on(index, [&](Runner& run) { return group::dbscan(run, points, lengths, eps, min_points); });
}

KmeansResult kmeans(int index, Points points, int k, const KmeansOptions& options) {
    return run_on(index, [&](Runner& run) { return group::kmeans(run, points, k, options); });
}

TsneResult tsne(int index, Points points, const TsneOptions& options) {
    return run_on(index, [&](Runner& run) { return group::tsne(run, points, options); });
}

}  // namespace hd::gpu
