// The algorithms of kernels/group/, compiled for the GPU.

#include "kernels/cuda/executor.cuh"
#include "kernels/group/dbscan.hpp"
#include "kernels/group/entry.hpp"
#include "kernels/group/kmeans.hpp"
#include "kernels/group/label.hpp"
#include "kernels/group/tsne.hpp"

namespace hd::gpu {

std::vector<std::int32_t> label(int index, std::span<const Hit> hits, const Tolerances& tolerances,
                                Labelling labelling) {
    Executor exec(index);
    return group::label(exec, hits, tolerances, labelling);
}

DbscanResult dbscan(int index, Points points, std::span<const std::int32_t> lengths, double eps, int min_points) {
    Executor exec(index);
    return group::dbscan(exec, points, lengths, eps, min_points);
}

KmeansResult kmeans(int index, Points points, int k, const KmeansOptions& options) {
    Executor exec(index);
    return group::kmeans(exec, points, k, options);
}

TsneResult tsne(int index, Points points, const TsneOptions& options) {
    Executor exec(index);
    return group::tsne(exec, points, options);
}

}  // namespace hd::gpu
