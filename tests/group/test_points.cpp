// DBSCAN, k-means and t-SNE against their definitions. Each checker names the first fault that it finds.

#include <oneapi/tbb/task_arena.h>
#include <catch2/generators/catch_generators.hpp>

#include <algorithm>
#include <catch2/catch_approx.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <string>

#include "hd/dbscan.hpp"
#include "hd/error.hpp"
#include "hd/kmeans.hpp"
#include "hd/tsne.hpp"
#include "tests/group/inputs.hpp"
#include "tests/group/resident.hpp"
#include "tests/support/devices.hpp"

using Catch::Approx;
using hd::DbscanResult;
using hd::KmeansResult;
using hd::Points;
using inputs::blobs;

namespace {

double distance2(Points a, std::size_t i, Points b, std::size_t j) {
    double sum = 0;
    for (int d = 0; d < a.dimensions; ++d) {
        const double step = double{a.values[i * a.dimensions + d]} - b.values[j * a.dimensions + d];
        sum += step * step;
    }
    return sum;
}

template <class Job>
auto on_one_thread(Job job) {
    return tbb::task_arena(1).execute(job);
}

std::string centroid_fault(Points points, std::span<const int> labels, std::span<const float> centroids,
                           std::span<const int> counts) {
    std::vector<double> sums(centroids.size());
    for (std::size_t j = 0; j < points.values.size(); ++j) {
        const int label = labels[j / points.dimensions];
        if (label >= std::ssize(counts)) return "a label has no cluster";
        if (label >= 0) sums[j % points.dimensions + std::size_t{1} * label * points.dimensions] += points.values[j];
    }
    for (int c = 0; c < std::ssize(counts); ++c) {
        if (counts[c] != std::ranges::count(labels, c)) return "wrong count";
    }
    for (std::size_t j = 0; j < sums.size(); ++j) {
        const int count = counts[j / points.dimensions];
        if (count > 0 && centroids[j] != Approx(sums[j] / count).epsilon(2e-7).margin(1e-7)) return "wrong centroid";
    }
    return "";
}

std::string dbscan_fault(Points points, double eps, int min_points, const DbscanResult& result) {
    const std::size_t count = points.count();
    std::vector<std::vector<std::size_t>> near(count);
    for (std::size_t i = 0; i < count; ++i) {
        for (std::size_t j = 0; j < count; ++j) {
            if (distance2(points, i, points, j) <= eps * eps) near[i].push_back(j);
        }
        if ((result.is_core[i] != 0) != (std::ssize(near[i]) >= min_points)) return "wrong cores";
    }
    std::vector<int> labels(count, DbscanResult::noise);
    int clusters = 0;
    for (std::size_t first = 0; first < count; ++first) {
        if (result.is_core[first] == 0 || labels[first] >= 0) continue;
        for (std::vector<std::size_t> todo{first}; !todo.empty();) {
            const std::size_t i = todo.back();
            todo.pop_back();
            if (labels[i] >= 0) continue;
            labels[i] = clusters;
            if (result.is_core[i] != 0) todo.insert(todo.end(), near[i].begin(), near[i].end());
        }
        ++clusters;
    }
    if (labels != result.labels || std::ssize(result.counts) != clusters) return "wrong labels";
    return centroid_fault(points, labels, result.centroids, result.counts);
}

/// A converged result is a fixed point of Lloyd's iteration.
std::string kmeans_fault(Points points, const KmeansResult& result) {
    const Points centres{result.centroids, points.dimensions};
    double inertia = 0;
    for (std::size_t i = 0; i < points.count(); ++i) {
        const double own = distance2(points, i, centres, result.labels[i]);
        for (std::size_t c = 0; c < centres.count(); ++c) {
            if (distance2(points, i, centres, c) < own * (1 - 1e-5)) return "a nearer centre";
        }
        inertia += own;
    }
    if (result.inertia != Approx(inertia).epsilon(1e-5)) return "wrong inertia";
    return centroid_fault(points, result.labels, result.centroids, result.counts);
}

double lloyd_inertia(Points points, std::vector<float> centres, int rounds) {
    const std::size_t dimensions = points.dimensions;
    for (int round = 0;; ++round) {
        std::vector<double> sums(centres.size());
        std::vector<int> counts(centres.size() / dimensions);
        double inertia = 0;
        for (std::size_t i = 0; i < points.count(); ++i) {
            std::pair best{1e300, std::size_t{0}};
            for (std::size_t c = 0; c < counts.size(); ++c) {
                best = std::min(best, {distance2(points, i, {centres, points.dimensions}, c), c});
            }
            inertia += best.first;
            ++counts[best.second];
            for (std::size_t d = 0; d < dimensions; ++d)
                sums[best.second * dimensions + d] += points.values[i * dimensions + d];
        }
        if (round == rounds) return inertia;
        for (std::size_t j = 0; j < sums.size(); ++j) centres[j] = sums[j] / counts[j / dimensions];
    }
}

/// The divergence over all pairs, with affinities over each point's 3 * perplexity nearest neighbours.
double divergence(Points points, const std::vector<float>& map, double perplexity) {
    const std::size_t count = points.count();
    std::vector p(count, std::vector<double>(count));
    for (std::size_t i = 0; i < count; ++i) {
        std::vector<std::pair<double, std::size_t>> near;
        for (std::size_t j = 0; j < count; ++j) {
            if (j != i) near.emplace_back(distance2(points, i, points, j), j);
        }
        std::ranges::sort(near);
        near.resize(std::lround(3 * perplexity));
        double low = 1e-6;
        double high = 1e3;
        for (int step = 0; step < 30; ++step) {
            const double beta = std::sqrt(low * high);
            double sum = 0;
            double entropy = 0;
            for (const auto& [d, j] : near) sum += p[i][j] = std::exp(-beta * (d - near[0].first)) + 1e-30;
            for (const auto& [d, j] : near) p[i][j] /= sum;
            for (const auto& [d, j] : near) entropy -= p[i][j] * std::log(p[i][j]);
            (entropy > std::log(perplexity) ? low : high) = beta;
        }
    }
    double z = 0;
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
        for (std::size_t j = 0; j < count; ++j) {
            const double q = 1 / (1 + distance2({map, 2}, i, {map, 2}, j));
            const double joint = (p[i][j] + p[j][i]) / 2 / count;
            z += j != i ? q : 0;
            sum += joint > 0 ? joint * std::log(joint / q) : 0;
        }
    }
    return sum + std::log(z);
}

/// The share of points whose nearest neighbour in the map comes from their own blob.
double purity(const std::vector<float>& map, std::size_t blob_count) {
    const Points places{map, 2};
    double pure = 0;
    for (std::size_t i = 0; i < places.count(); ++i) {
        std::pair best{1e300, i};
        for (std::size_t j = 0; j < places.count(); ++j) {
            if (j != i) best = std::min(best, {distance2(places, i, places, j), j});
        }
        pure += best.second % blob_count == i % blob_count && best.first > 0 ? 1 : 0;
    }
    return pure / places.count();
}

bool all_finite(const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

TEST_ON_EACH_DEVICE("DBSCAN meets its definition") {
    unsigned seed = 0;
    for (const int dimensions : {1, 2, 3, 4, 11, 19}) {
        for (const int min_points : {1, 5, 40}) {
            auto values = blobs(700, dimensions, 8, 40.0 / dimensions, ++seed);
            // Whole numbers put many pairs at exactly eps.
            for (float& value : values) value = seed % 2 == 0 ? std::round(value) : value;
            values.back() = 1e12F;
            const double eps = dimensions == 1 && seed % 2 == 1 ? 0.05 : std::floor(0.9 + 0.22 * dimensions);
            const Resident resident(values, device);
            CAPTURE(dimensions, min_points, eps);
            CHECK(dbscan_fault({values, dimensions}, eps, min_points,
                               hd::dbscan({resident.values, dimensions}, eps, min_points, device))
                      .empty());
        }
    }
}

TEST_CASE("The DBSCAN checker rejects wrong answers") {
    const auto values = blobs(300, 2, 4, 100, 1);
    const auto good = hd::dbscan({values, 2}, 0.7, 5, {});
    const auto after = [&](auto spoil) {
        auto result = good;
        spoil(result);
        return dbscan_fault({values, 2}, 0.7, 5, result);
    };
    CHECK(after([](auto&) {}).empty());
    CHECK(after([](auto& r) { r.is_core[0] ^= 1U; }) == "wrong cores");
    CHECK(after([](auto& r) { std::ranges::replace(r.labels, 1, 0); }) == "wrong labels");
    CHECK(after([](auto& r) { std::ranges::replace(r.labels, -1, 0); }) == "wrong labels");
    CHECK(after([](auto& r) { ++r.counts[1]; }) == "wrong count");
    CHECK(after([](auto& r) { r.centroids[1] += 0.01F; }) == "wrong centroid");
}

TEST_ON_EACH_DEVICE("Each set of a DBSCAN batch is clustered alone, and padding is never read") {
    constexpr std::size_t rows = 200;
    const std::vector lengths{200, 0, 1, 137, 200, 50};
    auto values = blobs(rows * lengths.size(), 2, 5, 20, 3);
    for (std::size_t j = 0; j < values.size(); ++j) {
        if (static_cast<int>(j / 2 % rows) >= lengths[j / 2 / rows]) values[j] = NAN;
    }
    const auto batch = hd::dbscan({values, 2}, lengths, 0.8, 4, device);
    for (std::size_t set = 0; set < lengths.size(); ++set) {
        const auto part = [](const auto& all, std::size_t first, std::size_t count) {
            return std::vector(all.begin() + first, all.begin() + first + count);
        };
        const std::size_t length = lengths[set];
        const std::size_t first = batch.first_cluster[set];
        const std::size_t clusters = batch.first_cluster[set + 1] - first;
        const DbscanResult own{part(batch.labels, set * rows, length),
                               part(batch.is_core, set * rows, length),
                               part(batch.centroids, 2 * first, 2 * clusters),
                               part(batch.counts, first, clusters),
                               {}};
        CHECK(dbscan_fault({std::span(values).subspan(set * rows * 2, length * 2), 2}, 0.8, 4, own).empty());
        CHECK(part(batch.labels, set * rows + length, rows - length) ==
              std::vector(rows - length, DbscanResult::padding));
    }
}

TEST_ON_EACH_DEVICE("DBSCAN takes a million points in one clump") {
    const auto values = blobs(1'000'000, 3, 1, 0, 1);
    CHECK(hd::dbscan({values, 3}, 30, 500'000, device).counts == std::vector{1'000'000});
}

TEST_ON_EACH_DEVICE("k-means ends at a fixed point of Lloyd's iteration") {
    const auto start = GENERATE(hd::KmeansStart::plus_plus, hd::KmeansStart::random);
    for (const int dimensions : {1, 3, 16, 37}) {
        for (const int k : {1, 7, 35}) {
            auto values = blobs(1201, dimensions, 6, 12, k);
            // Far from the origin, or with squares too small for a float.
            for (float& value : values) value = dimensions == 3 ? value + 1e5F : k == 7 ? value * 1e-26F : value;
            const Resident resident(values, device);
            const hd::KmeansOptions options{.seed = 4, .start = start, .tolerance = 0};
            const auto result = hd::kmeans({resident.values, dimensions}, k, options, device);
            CAPTURE(dimensions, k);
            CHECK(result.converged);
            CHECK(kmeans_fault({values, dimensions}, result).empty());
            CHECK(std::ranges::count(result.counts, 0) == 0);
            CHECK(on_one_thread([&] { return hd::kmeans({values, dimensions}, k, options, device); }).centroids ==
                  result.centroids);
        }
    }
}

TEST_CASE("The k-means checker rejects wrong answers") {
    const auto values = blobs(300, 2, 4, 5, 1);
    const auto good = hd::kmeans({values, 2}, 4, {}, {});
    auto bad = good;
    bad.labels[0] ^= 1;
    CHECK(kmeans_fault({values, 2}, bad) == "a nearer centre");
    bad = good;
    bad.inertia *= 1.001;
    CHECK(kmeans_fault({values, 2}, bad) == "wrong inertia");
    CHECK(kmeans_fault({values, 2}, hd::kmeans({values, 2}, 4, {.max_rounds = 1}, {})) == "wrong centroid");
}

TEST_ON_EACH_DEVICE("k-means follows a plain iteration from given centres, and stops when told") {
    const auto values = blobs(3000, 5, 10, 4, 2);
    const std::vector centres(values.begin(), values.begin() + 100);
    for (const int rounds : {0, 1, 6}) {
        const auto result = hd::kmeans({values, 5}, 20, {.centres = centres, .max_rounds = rounds}, device);
        CHECK(result.rounds == rounds);
        CHECK(result.labels == hd::kmeans({values, 5}, 20, {.centres = centres, .max_rounds = rounds}, {}).labels);
        CHECK(result.inertia == Approx(lloyd_inertia({values, 5}, centres, rounds)).epsilon(1e-5));
    }
    CHECK(hd::kmeans({values, 5}, 20, {.centres = centres, .tolerance = 0.05}, device).rounds <
          hd::kmeans({values, 5}, 20, {.centres = centres}, device).rounds);
}

TEST_ON_EACH_DEVICE("k-means++ finds every blob, and an emptied cluster is seeded again") {
    const auto values = blobs(4000, 4, 40, 1000, 3);
    CHECK(hd::kmeans({values, 4}, 40, {}, device).counts == std::vector(40, 100));
    const auto result = hd::kmeans({values, 4}, 5, {.centres = std::vector(20, 1e6F), .tolerance = 0}, device);
    CHECK(std::ranges::count(result.counts, 0) == 0);
    CHECK(kmeans_fault({values, 4}, result).empty());
}

TEST_ON_EACH_DEVICE("t-SNE lowers the true divergence and keeps blobs apart") {
    const auto values = blobs(600, 20, 30, 10, 1);
    const Points points{values, 20};
    const hd::TsneOptions options{.seed = 1, .perplexity = 5, .rounds = 450};
    const Resident resident(values, device);
    const auto result = hd::tsne({resident.values, 20}, options, device);
    const auto exact = hd::tsne(points, {.seed = 1, .perplexity = 5, .rounds = 450, .theta = 0}, device);
    CHECK(exact.divergence == Approx(divergence(points, exact.map, 5)).epsilon(1e-3));
    CHECK(result.divergence == Approx(divergence(points, result.map, 5)).margin(0.02));
    CHECK(result.divergence == Approx(exact.divergence).epsilon(0.1));
    CHECK(purity(result.map, 30) == 1);
    CHECK(on_one_thread([&] { return hd::tsne(points, options, device); }).map == result.map);
    CHECK(hd::tsne(points, {.seed = 2, .perplexity = 5, .rounds = 450}, device).map != result.map);

    const auto unmoved = hd::tsne(points, {.perplexity = 5, .rounds = 0}, device).map;
    CHECK(divergence(points, unmoved, 5) > 5 * result.divergence);
    CHECK(purity(unmoved, 30) < 0.9);
}

TEST_ON_EACH_DEVICE("Few points, duplicates and constant features give finite, repeatable results") {
    std::vector<float> mixed = blobs(150, 2, 2, 10, 1);
    for (std::size_t j = 0; j < mixed.size(); ++j) mixed[j] = j % 2 == 0 ? 7 : std::round(mixed[j]);
    for (const auto& values : {{}, {1, 2}, {1, 2, 3, 4}, {1, 2, 3, 4, 9, 0}, std::vector(400, 5.0F), mixed}) {
        const Points points{values, 2};
        CAPTURE(points.count());
        const auto map = hd::tsne(points, {.rounds = 300}, device).map;
        CHECK(map.size() == values.size());
        CHECK(all_finite(map));
        CHECK(map == hd::tsne(points, {.rounds = 300}, device).map);
        const int k = std::min<int>(3, points.count());
        const auto clusters = hd::kmeans(points, k, {}, device);
        CHECK(all_finite(clusters.centroids));
        CHECK(kmeans_fault(points, clusters).empty());
        CHECK(clusters.labels == hd::kmeans(points, k, {}, device).labels);
        CHECK(dbscan_fault(points, 1, 2, hd::dbscan(points, 1, 2, device)).empty());
    }
}

TEST_ON_EACH_DEVICE("Bad points and settings are refused by name") {
    auto values = blobs(200, 3, 2, 10, 1);
    const Points points{values, 3};
    CHECK_THROWS_AS(hd::dbscan({values, 7}, 1, 5, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::dbscan({values, 0}, 1, 5, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::dbscan(points, NAN, 5, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::dbscan(points, 1, 0, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::dbscan(points, std::vector{100, 101}, 1, 5, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::dbscan(points, std::vector{1, 1, 1}, 1, 5, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::kmeans(points, 201, {}, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::kmeans(points, 2, {.centres = {1, 2, 3}}, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::kmeans(points, 1, {.centres = {1, NAN, 3}}, device), hd::InputError);
    CHECK_THROWS_AS(hd::tsne(points, {.perplexity = 0}, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::tsne(points, {}, hd::Device::cuda(999)), hd::DeviceError);
    values[301] = NAN;
    values[500] = INFINITY;
    const auto names_it = Catch::Matchers::StartsWith("Point 100 has nan in column 1");
    CHECK_THROWS_WITH(hd::dbscan(points, 1, 5, device), names_it);
    CHECK_THROWS_WITH(hd::kmeans(points, 2, {}, device), names_it);
    CHECK_THROWS_WITH(hd::tsne(points, {}, device), names_it);
}
