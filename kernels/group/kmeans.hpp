#pragma once

// Lloyd's k-means. Each cluster's sum is kept in fixed point, so a round adds and subtracts only the points that
// moved, without drift. Distances are sums of squared differences, which stay accurate far from the origin where
// the usual expansion into dot products does not. Checked against a plain iteration in double precision.

#include <array>
#include <set>

#include "hd/kmeans.hpp"
#include "kernels/group/table.hpp"

namespace hd::group {

/// Floyd's choice of k different rows.
inline std::vector<Index> random_rows(Index count, int k, Key seed) {
    std::set<Index> rows;
    for (Index last = count - k; last < count; ++last) {
        if (!rows.insert(static_cast<Index>(random_bits(seed, last) % (last + 1))).second) rows.insert(last);
    }
    return {rows.begin(), rows.end()};
}

/// Greedy k-means++: draws rows in proportion to their squared distance from the centres so far, and keeps the draw
/// that leaves the least sum of these.
template <class Executor>
std::vector<Index> plus_plus_rows(Executor& exec, Rows points, int k, Key seed) {
    constexpr int draws = 8;
    constexpr Index chunk = 256;
    using PerDraw = std::array<float, draws>;
    const Index chunks = chunks_of(points.count, chunk);
    const auto weight_store = exec.template array<PerDraw>(points.count);
    const auto drawn_store = exec.template array<PerDraw>(points.dimensions);
    const auto sum_store = exec.template array<double>(chunks * draws);
    const auto row_store = exec.template array<Index>(k * static_cast<std::size_t>(draws));
    PerDraw* weights = weight_store.get();  // [point] its weight if each draw were kept
    PerDraw* drawn = drawn_store.get();     // [dimension]
    double* sums = sum_store.get();         // [draw][chunk]
    Index* rows = row_store.get();          // [centre][draw]

    std::vector<int> kept;
    std::vector<double> running(chunks);
    for (int centre = 0; centre < k; ++centre) {
        // The host finds each draw's chunk, and the executor its row. With no weight left, any row will do.
        const int last = centre > 0 ? kept.back() : 0;
        std::array<Index, draws> starts{};
        std::array<double, draws> rests{};
        for (int draw = 0; draw < draws; ++draw) {
            const double share = random_share(seed, centre == 0 ? 0 : static_cast<Key>(centre) * draws + draw);
            const double target = share * running.back();
            const auto at = std::ranges::upper_bound(running, target);
            const bool weighted = at != running.end();
            starts[draw] =
                static_cast<Index>(weighted ? static_cast<double>(at - running.begin()) * chunk : share * points.count);
            rests[draw] = !weighted ? -1 : target - (at == running.begin() ? 0 : at[-1]);
        }
        exec.each(draws, [=] HD_LAMBDA(Index draw) {
            Index row = starts[draw];
            const Index end = std::min(row + chunk, points.count) - 1;
            double rest = rests[draw];
            while (row < end && rest >= 0 && rest >= weights[row][last]) rest -= weights[row++][last];
            rows[static_cast<std::size_t>(centre) * draws + draw] = row;
            for (int d = 0; d < points.dimensions; ++d) drawn[d][draw] = points[row][d];
        });
        exec.each(points.count, [=] HD_LAMBDA(Index i) {
            PerDraw squared{};
            for (int d = 0; d < points.dimensions; ++d) {
                const float value = points[i][d];
                const PerDraw others = drawn[d];
                for (int draw = 0; draw < draws; ++draw) squared[draw] += square(value - others[draw]);
            }
            const float weight = centre > 0 ? weights[i][last] : Neighbours::unlimited;
            for (float& value : squared) value = std::min(value, weight);
            weights[i] = squared;
        });
        exec.each(chunks * draws, [=] HD_LAMBDA(Index job) {
            const Index first = job / draws * chunk;
            double sum = 0;
            for (Index i = first; i < std::min(first + chunk, points.count); ++i) sum += weights[i][job % draws];
            sums[job % draws * chunks + job / draws] = sum;
        });
        auto parts = fetch(exec, sums, chunks * draws);
        kept.push_back(0);
        for (int draw = 0; draw < draws; ++draw) {
            const auto part = std::span(parts).subspan(static_cast<std::size_t>(draw) * chunks, chunks);
            std::partial_sum(part.begin(), part.end(), part.begin());
            if (draw > 0 && part.back() >= running.back()) continue;
            running.assign(part.begin(), part.end());
            kept.back() = draw;
        }
    }
    const auto all = fetch(exec, rows, k * static_cast<std::size_t>(draws));
    std::vector<Index> chosen(k);
    for (std::size_t centre = 0; centre < chosen.size(); ++centre) chosen[centre] = all[centre * draws + kept[centre]];
    return chosen;
}

template <class Executor>
Array<Executor, float> first_centres(Executor& exec, const Table<Executor>& table, int k,
                                     const KmeansOptions& options) {
    if (!options.centres.empty()) {
        auto centres = options.centres;
        for (float& value : centres) value *= table.scale;
        return upload(exec, centres);
    }
    const Rows points = table.rows;
    const auto row_store =
        upload(exec, options.start == KmeansStart::random ? random_rows(points.count, k, options.seed)
                                                          : plus_plus_rows(exec, points, k, options.seed));
    auto store = exec.template array<float>(k * points.dimensions);
    const Index* rows = row_store.get();
    float* centres = store.get();
    exec.each(k * points.dimensions,
              [=] HD_LAMBDA(Index j) { centres[j] = points[rows[j / points.dimensions]][j % points.dimensions]; });
    return store;
}

/// Who belongs where. Stretches of points have their own copies of the sums, so that threads seldom meet.
struct Membership {
    Rows points;
    int k;
    int copies;
    const FixedScale* scales;
    Index* labels;  ///< [point]; -1 at first
    Fixed* sums;    ///< [copy][k][dimensions + 1]; the last has the members in `high`, and all arrivals in `low`

    [[nodiscard]] HD_BOTH Fixed* sums_of(int copy, int cluster) const {
        return sums + (static_cast<std::size_t>(copy) * k + cluster) * (points.dimensions + 1);
    }

    [[nodiscard]] HD_BOTH Fixed sum(int cluster, int column) const {
        Fixed sum{};
        for (int copy = 0; copy < copies; ++copy) sum = sum + sums_of(copy, cluster)[column];
        return sum;
    }

    HD_BOTH void move(Index i, Index to) const {
        const Index from = labels[i];
        if (from == to) return;
        labels[i] = to;
        const int copy = i / chunks_of(points.count, copies);
        // Reading a few values ahead of their atomic sums lets a GPU wait for them all at once.
        constexpr int ahead = 4;
        for (int first = 0; first < points.dimensions; first += ahead) {
            std::array<Fixed, ahead> values{};
            for (int j = 0; j < ahead; ++j) {
                const int d = std::min(first + j, points.dimensions - 1);
                values[j] = scales[d].fix(points[i][d]);
            }
            for (int j = 0; j < ahead; ++j) {
                if (first + j == points.dimensions) break;
                values[j].add_to(sums_of(copy, to)[first + j]);
                if (from >= 0) (-values[j]).add_to(sums_of(copy, from)[first + j]);
            }
        }
        Fixed{1, 1}.add_to(sums_of(copy, to)[points.dimensions]);
        if (from >= 0) Fixed{-1, 0}.add_to(sums_of(copy, from)[points.dimensions]);
    }
};

struct Census {
    std::vector<Index> counts;
    std::int64_t moves = 0;  ///< since the start
};

template <class Executor>
Census take_census(Executor& exec, Membership members) {
    const auto store = exec.template array<Fixed>(members.k);
    Fixed* tallies = store.get();
    exec.each(members.k, [=] HD_LAMBDA(Index c) { tallies[c] = members.sum(c, members.points.dimensions); });
    Census census;
    for (const Fixed tally : fetch(exec, tallies, members.k)) {
        census.counts.push_back(static_cast<Index>(tally.high));
        census.moves += tally.low;
    }
    return census;
}

/// Gives each empty cluster the point that is farthest from its centre and not alone there.
template <class Executor>
void reseed(Executor& exec, Membership members, const float* distances) {
    const Index count = members.points.count;
    const auto key_store = exec.template array<Key>(count);
    const auto order_store = exec.template array<Index>(count);
    Key* keys = key_store.get();
    Index* order = order_store.get();
    exec.each(count, [=] HD_LAMBDA(Index i) {
        keys[i] = ordered(-distances[i]);
        order[i] = i;
    });
    exec.sort(keys, order, count);
    exec.each(1, [=] HD_LAMBDA(Index next) {
        const auto size = [&](Index cluster) { return members.sum(cluster, members.points.dimensions).high; };
        for (Index cluster = 0; cluster < members.k; ++cluster) {
            if (size(cluster) > 0) continue;
            while (next < count && size(members.labels[order[next]]) < 2) ++next;
            if (next == count || distances[order[next]] == 0) return;
            members.move(order[next++], cluster);
        }
    });
}

/// hd::kmeans for at least k points.
template <class Executor>
KmeansResult kmeans(Executor& exec, Points input, int k, const KmeansOptions& options) {
    const Table<Executor> table(exec, input);
    const Rows points = table.rows;
    const int dimensions = points.dimensions;
    const int cells = k * (dimensions + 1);
    const int copies = std::clamp(points.count / 8 / cells, 1, 16);
    const auto centre_store = first_centres(exec, table, k, options);
    const auto scale_store = upload(exec, fixed_scales(table.ranges, points.count));
    const auto sum_store = filled(exec, copies * cells, Fixed{});
    const auto label_store = filled(exec, points.count, Index{-1});
    const auto nearest_store = exec.template array<Index>(points.count);
    const auto distance_store = exec.template array<float>(points.count);
    const Membership members{points, k, copies, scale_store.get(), label_store.get(), sum_store.get()};
    float* centres = centre_store.get();
    Index* nearest = nearest_store.get();
    float* distances = distance_store.get();
    const auto distance = [=] HD_LAMBDA(Index i) { return distances[i]; };

    KmeansResult result;
    for (std::int64_t moves = 0;; ++result.rounds) {
        nearest_centres(exec, points, Rows{centres, k, dimensions}, nearest, distances);
        exec.each(points.count, [=] HD_LAMBDA(Index i) { members.move(i, nearest[i]); });
        result.labels.resize(points.count);  // in the first round, while a GPU works
        Census census = take_census(exec, members);
        const bool must_reseed = std::ranges::count(census.counts, 0) > 0 && total(exec, points.count, distance) > 0;
        result.converged = result.rounds > 0 && !must_reseed &&
                           static_cast<double>(census.moves - moves) <= options.tolerance * points.count;
        if (result.converged || result.rounds == options.max_rounds) {
            result.counts = std::move(census.counts);
            break;
        }
        if (must_reseed) {
            reseed(exec, members, distances);
            census = take_census(exec, members);
        }
        moves = census.moves;
        exec.each(k * dimensions, [=] HD_LAMBDA(Index j) {
            const auto count = static_cast<Index>(members.sum(j / dimensions, dimensions).high);
            if (count > 0)
                centres[j] = members.scales[j % dimensions].mean(members.sum(j / dimensions, j % dimensions), count);
        });
    }
    exec.copy(result.labels.data(), members.labels, result.labels.size());
    result.centroids = fetch(exec, centres, k * dimensions);
    for (float& value : result.centroids) value /= table.scale;
    result.inertia = total(exec, points.count, distance) / table.scale / table.scale;
    return result;
}

}  // namespace hd::group
