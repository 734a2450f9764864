#pragma once

// DBSCAN in three searches of one tree: count each point's neighbours until it proves a core, connect the cores, and
// give every other point the first cluster among its neighbours. Checked against the definition.

#include <array>
#include <functional>
#include <tuple>

#include "hd/dbscan.hpp"
#include "kernels/group/table.hpp"
#include "kernels/group/tree.hpp"

namespace hd::group {

/// Points in boxes over `Axes` of their columns. Distances are over all columns, in double precision.
template <int Axes>
struct PointSpace {
    struct alignas(16) Item {
        std::array<float, Axes> at;
        Index row;
    };

    struct Box {
        std::array<Range<float>, Axes> sides;
        Range<Index> rows;

        HD_BOTH friend Box operator|(Box a, const Box& b) {
            for (int d = 0; d < Axes; ++d) a.sides[d] = a.sides[d] | b.sides[d];
            a.rows = a.rows | b.rows;
            return a;
        }
    };

    static constexpr int few_neighbours = 0;  // cores are crowded

    Rows points;
    Index set_rows;  ///< rows of each set, with its padding
    double eps2;
    int axes;  ///< how many are in use
    std::array<int, Axes> columns;
    std::array<double, Axes> origin;
    double cells_per_unit;
    int axis_bits;

    [[nodiscard]] HD_BOTH Item item(Index row) const {
        Item item{{}, row};
        for (int d = 0; d < Axes; ++d) item.at[d] = d < axes ? points[row][columns[d]] : 0;
        return item;
    }

    /// The set, then the Morton code.
    [[nodiscard]] HD_BOTH Key code(const Item& item) const {
        const auto last_cell = static_cast<double>((Key{1} << axis_bits) - 1);
        Key code = static_cast<Key>(item.row / set_rows) << (axes * axis_bits);
        for (int d = 0; d < Axes; ++d) {
            if (d >= axes) break;
            const auto cell = static_cast<Key>(std::clamp((item.at[d] - origin[d]) * cells_per_unit, 0.0, last_cell));
            for (int bit = 0; bit < axis_bits; ++bit) code |= (cell >> bit & 1U) << (bit * axes + d);
        }
        return code;
    }

    [[nodiscard]] HD_BOTH Box box(const Item& item) const {
        Box box{{}, {item.row, item.row}};
        for (int d = 0; d < Axes; ++d) box.sides[d] = {item.at[d], item.at[d]};
        return box;
    }

    struct Probe {
        std::array<double, Axes> at;
        Index row;
        Range<Index> set;
    };

    [[nodiscard]] HD_BOTH Probe probe(const Item& item) const {
        const Index first = item.row / set_rows * set_rows;
        Probe probe{{}, item.row, {first, first + set_rows - 1}};
        for (int d = 0; d < Axes; ++d) probe.at[d] = item.at[d];
        return probe;
    }

    [[nodiscard]] HD_BOTH bool touches(const Probe& probe, const Item& item) const {
        double squared = 0;
        for (int d = 0; d < Axes; ++d) squared += square(probe.at[d] - item.at[d]);
        if (squared > eps2 || item.row < probe.set.low || item.row > probe.set.high) return false;
        if (points.dimensions <= Axes) return true;
        squared = 0;
        for (int d = 0; d < points.dimensions; ++d)
            squared += square(double{points[probe.row][d]} - points[item.row][d]);
        return squared <= eps2;
    }

    [[nodiscard]] HD_BOTH bool reaches(const Probe& probe, const Box& box) const {
        double squared = 0;
        for (int d = 0; d < Axes; ++d) {
            const double at = probe.at[d];
            squared += square(at - std::min<double>(std::max<double>(at, box.sides[d].low), box.sides[d].high));
        }
        return squared <= eps2 && box.rows.low <= probe.set.high && box.rows.high >= probe.set.low;
    }

    /// True only if everything in the box touches the probe.
    [[nodiscard]] HD_BOTH bool covers(const Probe& probe, const Box& box) const {
        double squared = 0;
        for (int d = 0; d < Axes; ++d) {
            squared += square(std::max(probe.at[d] - box.sides[d].low, box.sides[d].high - probe.at[d]));
        }
        return squared <= eps2 && points.dimensions <= Axes && box.rows.low >= probe.set.low &&
               box.rows.high <= probe.set.high;
    }
};

/// The points that are not padding, numbered from 0 through all sets.
struct Batch {
    Rows points;
    Index sets;
    Index set_rows;
    Index count;
    const Index* firsts;  ///< [sets + 1] each set's first number
    const Index* rows;    ///< [count]

    HD_BOTH Index operator()(Index number) const { return rows[number]; }
};

/// Boxes the widest columns, and fits the curve to the bulk of a sample, which far outliers cannot coarsen.
template <int Axes, class Executor>
PointSpace<Axes> fit_space(Executor& exec, const Batch& batch, double eps) {
    const int dimensions = batch.points.dimensions;
    const auto sample = sample_rows(exec, batch.points, batch.count, batch, 256);
    std::vector<float> column(sample.size() / dimensions);
    std::vector<std::tuple<double, int, double>> spreads;  // extent, column, middle
    for (int d = 0; d < dimensions; ++d) {
        for (std::size_t i = 0; i < column.size(); ++i) column[i] = sample[i * dimensions + d];
        std::ranges::sort(column);
        const double low = column[column.size() / 64];
        const double high = column[column.size() - 1 - column.size() / 64];
        spreads.emplace_back(high - low, d, (low + high) / 2);
    }
    std::ranges::sort(spreads, std::greater{});
    const int axes = std::min(dimensions, Axes);
    const int bits = std::min(30, (63 - static_cast<int>(std::bit_width(batch.sets - 1U))) / axes);
    // Spare bits widen the range, until its cells reach a 64th of eps.
    const double extent = std::max(2 * std::get<0>(spreads.front()), std::ldexp(eps, bits - 6));
    const double range = std::clamp(extent, 1e-30, std::max(1e-30, 1024 * std::get<0>(spreads.front()) + eps));
    PointSpace<Axes> space{batch.points, batch.set_rows, eps * eps, axes, {}, {}, std::ldexp(1 / range, bits), bits};
    for (int d = 0; d < axes; ++d) {
        space.columns[d] = std::get<1>(spreads[d]);
        space.origin[d] = std::get<2>(spreads[d]) - range / 2;
    }
    return space;
}

template <class Space>
HD_BOTH bool is_core(const TreeView<Space>& tree, Index i, int min_points) {
    const auto probe = tree.space.probe(tree.items[i]);
    Index found = 0;
    tree.search(
        tree.starts[i],
        [&](Index node) {
            const auto& [box, first, last, left, right] = tree.nodes[node];
            if (found >= min_points || !tree.space.reaches(probe, box)) return false;
            if (min_points <= 2 * tree.bucket || !tree.space.covers(probe, box)) return true;
            found += last - first + 1;
            return false;
        },
        [&](Index node) { return i <= node; },
        [&](Index j) { return (found += tree.space.touches(probe, tree.items[j]) ? 1 : 0) < min_points; });
    return found >= min_points;
}

/// Fills in the centroids and counts. Neighbours on the curve are summed first, so a large cluster is no bottleneck.
/// rows[i] and clusters[i] are the row and the cluster, or -1, of the i-th point on the curve.
template <class Executor>
void find_centroids(Executor& exec, const Batch& batch, const std::vector<Range<float>>& ranges, const Index* rows,
                    const Index* clusters, DbscanResult& result) {
    const Index found = result.first_cluster.back();
    const int dimensions = batch.points.dimensions;
    const auto scale_store = upload(exec, fixed_scales(ranges, batch.count));
    const auto sum_store = filled(exec, found * dimensions, Fixed{});
    const auto count_store = filled(exec, found, Index{0});
    const auto centroid_store = exec.template array<float>(found * dimensions);
    const FixedScale* scales = scale_store.get();
    Fixed* sums = sum_store.get();
    Index* counts = count_store.get();
    float* centroids = centroid_store.get();
    constexpr Index chunk = 32;
    exec.each(chunks_of(batch.count, chunk) * dimensions, [=] HD_LAMBDA(Index job) {
        const int d = job % dimensions;
        Index cluster = -1;
        Index members = 0;
        Fixed sum{};
        const auto flush = [&] {
            if (members == 0) return;
            sum.add_to(sums[cluster * dimensions + d]);
            if (d == 0) atomic(counts[cluster]).fetch_add(members, relaxed);
            sum = {};
            members = 0;
        };
        const Index first = job / dimensions * chunk;
        for (Index i = first; i < std::min(first + chunk, batch.count); ++i) {
            if (clusters[i] < 0) continue;
            if (clusters[i] != cluster) flush();
            cluster = clusters[i];
            sum = sum + scales[d].fix(batch.points[rows[i]][d]);
            ++members;
        }
        flush();
    });
    exec.each(found * dimensions,
              [=] HD_LAMBDA(Index j) { centroids[j] = scales[j % dimensions].mean(sums[j], counts[j / dimensions]); });
    result.counts = fetch(exec, counts, found);
    result.centroids = fetch(exec, centroids, found * dimensions);
}

template <int Axes, class Executor>
DbscanResult cluster_batch(Executor& exec, const Batch& batch, double eps, int min_points) {
    const Index count = batch.count;
    const auto ranges = column_ranges(exec, batch.points, count, batch);
    const PointSpace<Axes> space = fit_space<Axes>(exec, batch, eps);
    const auto tree = build_tree(exec, space, count, [=] HD_LAMBDA(Index i) { return space.item(batch(i)); });
    const Keys<PointSpace<Axes>> keys = tree.keys;
    connect(exec, keys, [=] HD_LAMBDA(Index i) { return is_core(keys.tree, i, min_points); });

    // A cluster's number is that of the clusters whose first cores come before its own.
    const auto before_store = filled(exec, count + 1, Index{0});
    Index* before = before_store.get();
    exec.each(count, [=] HD_LAMBDA(Index i) {
        if (keys.of_item[i] == static_cast<Key>(keys.tree.source[i])) before[keys.tree.source[i]] = 1;
    });
    exec.scan(before, count + 1);

    const auto label_store = filled(exec, batch.points.count, Index{DbscanResult::padding});
    const auto core_store = filled(exec, batch.points.count, std::uint8_t{0});
    const auto store = exec.template array<Index>(2 * static_cast<std::size_t>(count) + batch.sets + 1);
    Index* labels = label_store.get();
    std::uint8_t* cores = core_store.get();
    Index* rows = store.get();
    Index* clusters = rows + count;
    Index* first_cluster = clusters + count;
    exec.each(batch.sets + 1, [=] HD_LAMBDA(Index set) { first_cluster[set] = before[batch.firsts[set]]; });
    exec.each(count, [=] HD_LAMBDA(Index i) {
        const bool core = keys.of_item[i] != no_key;
        const Key first_core = core ? keys.of_item[i] : keys.least_near(i);
        const Index row = rows[i] = keys.tree.items[i].row;
        clusters[i] = first_core == no_key ? -1 : before[first_core];
        labels[row] = first_core == no_key ? DbscanResult::noise : clusters[i] - first_cluster[row / batch.set_rows];
        if (core) cores[row] = 1;
    });
    DbscanResult result;
    result.labels = fetch(exec, labels, batch.points.count);
    result.is_core = fetch(exec, cores, batch.points.count);
    result.first_cluster = fetch(exec, first_cluster, batch.sets + 1);
    find_centroids(exec, batch, ranges, rows, clusters, result);
    return result;
}

/// hd::dbscan for at least one point that is not padding.
template <class Executor>
DbscanResult dbscan(Executor& exec, Points points, std::span<const Index> lengths, double eps, int min_points) {
    const auto reached = exec.reach(points.values);
    const Rows all{reached.data, static_cast<Index>(points.count()), points.dimensions};
    const auto sets = static_cast<Index>(lengths.size());
    std::vector<Index> firsts(sets + 1, 0);
    std::partial_sum(lengths.begin(), lengths.end(), firsts.begin() + 1);
    const auto first_store = upload(exec, firsts);
    const auto row_store = exec.template array<Index>(firsts.back());
    Index* rows = row_store.get();
    const Batch batch{all, sets, all.count / sets, firsts.back(), first_store.get(), rows};
    exec.each(all.count, [=] HD_LAMBDA(Index row) {
        const Index set = row / batch.set_rows;
        const Index number = batch.firsts[set] + row % batch.set_rows;
        if (number < batch.firsts[set + 1]) rows[number] = row;
    });
    return all.dimensions <= 3 ? cluster_batch<3>(exec, batch, eps, min_points)
                               : cluster_batch<11>(exec, batch, eps, min_points);
}

}  // namespace hd::group
