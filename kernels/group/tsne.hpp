#pragma once

// Barnes-Hut t-SNE. With p the affinities, q = 1 / (1 + distance^2) in the map and Z the sum of q over all pairs,
// point i moves against
//
//     sum over j of (exaggeration * p_ij * q_ij - q_ij^2 / Z) * (y_i - y_j)
//
// The first term runs along the sparse edges. The second walks a quadtree, rebuilt in every round, whose cells are
// halved one axis at a time. Checked against exact sums over all pairs.

#include "hd/tsne.hpp"
#include "kernels/group/affinities.hpp"
#include "kernels/group/tree.hpp"

namespace hd::group {

struct MapSpace {
    using Item = Place;

    struct Box {
        Range<float> x, y;
        Place sum;

        HD_BOTH friend Box operator|(const Box& a, const Box& b) {
            return {a.x | b.x, a.y | b.y, {a.sum.x + b.sum.x, a.sum.y + b.sum.y}};
        }
    };

    Place middle;
    float extent;

    [[nodiscard]] HD_BOTH Key code(Place place) const {
        const auto cell = [&](float offset) {
            return spread_bits(static_cast<std::uint32_t>(std::clamp(offset / extent + 0.5F, 0.0F, 1.0F) * 0xFFFFFF));
        };
        return cell(place.x - middle.x) << 1U | cell(place.y - middle.y);
    }
    HD_BOTH static Box box(Place place) { return {{place.x, place.x}, {place.y, place.y}, place}; }
};

struct Field {
    MapSpace space;
    double z;
};

/// Fills repulsions[point].
template <class Executor>
Field find_repulsions(Executor& exec, const Place* map, Index count, float theta, Repulsion* repulsions) {
    const auto sides = column_ranges(exec, Rows{&map->x, count, 2}, count, SameRow{});
    const MapSpace space{{(sides[0].low + sides[0].high) / 2, (sides[1].low + sides[1].high) / 2},
                         std::max({sides[0].high - sides[0].low, sides[1].high - sides[1].low, 1e-20F})};
    const auto owner = build_tree(exec, space, count, [=] HD_LAMBDA(Index i) { return map[i]; });
    const TreeView<MapSpace> tree = owner.keys.tree;
    const auto cell_store = exec.template array<Cell>(2 * static_cast<std::size_t>(count));
    const auto sorted_store = exec.template array<Repulsion>(count);
    Cell* cells = cell_store.get();
    Repulsion* sorted = sorted_store.get();
    exec.each(count, [=] HD_LAMBDA(Index i) {
        const auto cell_of = [&](Index child) { return child < 0 ? count + ~child : child; };
        const auto after = [&](Index item) { return item == count - 1 ? -1 : cell_of(tree.nodes[item].right); };
        cells[count + i] = {tree.items[i].x, tree.items[i].y, 1, 0, -1, after(i)};
        if (i == count - 1) return;
        const auto& [box, first, last, left, right] = tree.nodes[i];
        const auto mass = static_cast<float>(last - first + 1);
        // q is smooth at distances well below 1, so a cell that small counts as one point even from inside.
        const float diagonal2 = square(box.x.high - box.x.low) + square(box.y.high - box.y.low);
        const float near = theta > 0 ? diagonal2 / (theta * theta) - 0.1F : Neighbours::unlimited;
        cells[i] = Cell{box.sum.x / mass, box.sum.y / mass, mass, near, cell_of(left), after(last)};
    });
    repel(exec, cells, tree.root, tree.items, count, sorted);
    exec.each(count, [=] HD_LAMBDA(Index i) { repulsions[tree.source[i]] = sorted[i]; });
    const double z = total(exec, count, [=] HD_LAMBDA(Index i) { return sorted[i].sum - 1; });
    return {space, std::max(z, 1e-6)};
}

/// One coordinate's momentum and gain.
struct Motion {
    float velocity = 0;
    float gain = 1;

    HD_BOTH void push(float gradient, float rate) {
        gain = std::max((gradient > 0) != (velocity > 0) ? gain + 0.2F : gain * 0.8F, 0.01F);
        velocity = 0.8F * velocity - rate * gain * gradient;
    }
};

HD_BOTH Place jittered(Place place, float size, Key seed, Index i) {
    const auto offset = [&](Key axis) {
        return size * static_cast<float>(random_share(seed, 2 * static_cast<Key>(i) + axis) - 0.5);
    };
    return {place.x + offset(0), place.y + offset(1)};
}

template <class Executor>
void start_map(Executor& exec, Rows points, Key seed, Place* map) {
    const Index most = std::clamp((1 << 20) / points.dimensions, 64, 2048);
    const auto store =
        upload(exec, principal_axes(sample_rows(exec, points, points.count, SameRow{}, most), points.dimensions));
    const std::array<double, 3>* axes = store.get();
    exec.each(points.count, [=] HD_LAMBDA(Index i) {
        double x = 0;
        double y = 0;
        for (int d = 0; d < points.dimensions; ++d) {
            x += (points[i][d] - axes[d][0]) * axes[d][1];
            y += (points[i][d] - axes[d][0]) * axes[d][2];
        }
        const auto small = [](double value) { return static_cast<float>(1e-4 * std::clamp(value, -100.0, 100.0)); };
        map[i] = jittered({small(x), small(y)}, 4e-6F, seed, i);
    });
}

/// hd::tsne for at least one point.
template <class Executor>
TsneResult tsne(Executor& exec, Points input, const TsneOptions& options) {
    const Table<Executor> table(exec, input);
    const Index count = table.rows.count;
    if (count == 1) return {{0, 0}, 0};
    const auto affinities = find_affinities(exec, table.rows, options.perplexity);
    const auto map_store = exec.template array<Place>(2 * static_cast<std::size_t>(count));
    const auto motion_store = filled(exec, count, std::array<Motion, 2>{});
    const auto repulsion_store = exec.template array<Repulsion>(count);
    const Index* firsts = affinities.firsts.get();
    const Edge* edges = affinities.edges.get();
    Place* map = map_store.get();
    Place* next = map + count;
    std::array<Motion, 2>* motions = motion_store.get();
    Repulsion* repulsions = repulsion_store.get();
    const Key seed = options.seed;
    const auto theta = static_cast<float>(options.theta);
    start_map(exec, table.rows, seed, map);

    const int early_rounds = std::min(options.rounds / 3, 250);
    for (int round = 0; round < options.rounds; ++round) {
        const Field field = find_repulsions(exec, map, count, theta, repulsions);
        const auto exaggeration = static_cast<float>(round < early_rounds ? options.exaggeration : 1);
        // A point's affinities sum to about 1 / count: at this rate one step takes it to its neighbours.
        const float rate = static_cast<float>(count) / exaggeration;
        const auto per_z = static_cast<float>(1 / field.z);
        // Exaggeration can press a small cluster into one float, from which no force would part it again.
        const float jitter = round == early_rounds ? 1e-4F * field.space.extent : 0;
        exec.each(count, [=] HD_LAMBDA(Index i) {
            const Place own = map[i];
            Place pull{0, 0};
            for (Index e = firsts[i], end = firsts[i + 1]; e < end; ++e) {
                const Edge edge = edges[e];
                const Place other = map[edge.to];
                const Place step{own.x - other.x, own.y - other.y};
                const float force = edge.weight / (1 + square(step.x) + square(step.y));
                pull = {pull.x + force * step.x, pull.y + force * step.y};
            }
            auto& [x, y] = motions[i];
            x.push(exaggeration * pull.x - repulsions[i].x * per_z, rate);
            y.push(exaggeration * pull.y - repulsions[i].y * per_z, rate);
            constexpr float longest_step = 5;
            const float brake =
                longest_step / std::max(std::sqrt(square(x.velocity) + square(y.velocity)), float{longest_step});
            x.velocity *= brake;
            y.velocity *= brake;
            const Place moved{own.x - field.space.middle.x + x.velocity, own.y - field.space.middle.y + y.velocity};
            next[i] = jitter > 0 ? jittered(moved, jitter, ~seed, i) : moved;
        });
        std::swap(map, next);
    }

    const double z = find_repulsions(exec, map, count, theta, repulsions).z;
    float* terms = &next->x;
    exec.each(count, [=] HD_LAMBDA(Index i) {
        double sum = 0;
        for (Index e = firsts[i]; e < firsts[i + 1]; ++e) {
            const auto [j, p] = edges[e];
            sum += p * std::log(p * z * (1 + square(map[i].x - map[j].x) + square(map[i].y - map[j].y)));
        }
        terms[i] = static_cast<float>(sum);
    });
    const double divergence = total(exec, count, [=] HD_LAMBDA(Index i) { return terms[i]; });
    return {fetch(exec, &map->x, 2 * static_cast<std::size_t>(count)), std::max(divergence, 0.0)};
}

}  // namespace hd::group
