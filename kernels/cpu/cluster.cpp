#include "kernels/cpu/runner.hpp"
#include "kernels/group/dbscan.hpp"
#include "kernels/group/entry.hpp"
#include "kernels/group/kmeans.hpp"

namespace hd::cpu {

DbscanResult dbscan(Points points, std::span<const std::int32_t> lengths, double eps, int min_points) {
    Runner run;
    return group::dbscan(run, points, lengths, eps, min_points);
}

KmeansResult kmeans(Points points, int k, const KmeansOptions& options) {
    Runner run;
    return group::kmeans(run, points, k, options);
}

}  // namespace hd::cpu
