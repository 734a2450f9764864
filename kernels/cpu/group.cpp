// The algorithms of kernels/group/, compiled for the CPU.

#include <nanoflann.hpp>

#include "kernels/cpu/executor.hpp"
#include "kernels/group/dbscan.hpp"
#include "kernels/group/entry.hpp"
#include "kernels/group/kmeans.hpp"
#include "kernels/group/label.hpp"
#include "kernels/group/tsne.hpp"

namespace hd::cpu {
namespace {

using group::Index;

// NOLINTBEGIN(readability-identifier-naming): nanoflann sets these names
struct Cloud {
    group::Rows rows;

    [[nodiscard]] std::size_t kdtree_get_point_count() const { return rows.count; }
    [[nodiscard]] float kdtree_get_pt(Index i, std::size_t d) const { return rows[i][d]; }
    template <class Box>
    static bool kdtree_get_bbox(Box& /*box*/) {
        return false;
    }
};

struct Found {
    group::Neighbours neighbours;
    Index self;
    float limit = group::Neighbours::unlimited;

    /// Ends the search once all neighbours are duplicates, of which there may be any number.
    bool addPoint(float squared, Index i) {
        if (i != self && squared < limit) limit = neighbours.take(squared, i);
        return limit > 0;
    }
    [[nodiscard]] float worstDist() const { return limit; }
    static bool full() { return true; }
    static void sort() {}
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

void find_neighbours(Executor& exec, group::Rows points, int k, group::Key* heaps) {
    const Cloud cloud{points};
    using Metric = nanoflann::L2_Adaptor<float, Cloud, float, Index>;
    const nanoflann::KDTreeSingleIndexAdaptor<Metric, Cloud, -1, Index> tree(points.dimensions, cloud, {32});
    exec.each(points.count, [&](Index place) {
        const Index i = tree.vAcc_[place];  // in the tree's order, one search leaves the next one's rows in the cache
        Found found{{heaps + static_cast<std::size_t>(i) * k, k}, i};
        std::fill_n(found.neighbours.heap, k, group::no_key);
        tree.findNeighbors(found, points[i]);
    });
}

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling) {
    Executor exec;
    return group::label(exec, hits, tolerances, labelling);
}

DbscanResult dbscan(Points points, std::span<const std::int32_t> lengths, double eps, int min_points) {
    Executor exec;
    return group::dbscan(exec, points, lengths, eps, min_points);
}

KmeansResult kmeans(Points points, int k, const KmeansOptions& options) {
    Executor exec;
    return group::kmeans(exec, points, k, options);
}

TsneResult tsne(Points points, const TsneOptions& options) {
    Executor exec;
    return group::tsne(exec, points, options);
}

}  // namespace hd::cpu
