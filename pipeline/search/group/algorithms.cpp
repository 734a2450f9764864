// The public entry points of kernels/group/: each checks its arguments and picks the device's build.

#include <tbb/task_arena.h>

#include <algorithm>

#include "hd/dbscan.hpp"
#include "hd/error.hpp"
#include "hd/kmeans.hpp"
#include "hd/label.hpp"
#include "hd/tsne.hpp"
#include "kernels/group/checks.hpp"
#include "kernels/group/entry.hpp"

namespace hd {
namespace {

#ifdef HODR_WITH_CUDA
constexpr bool with_cuda = true;
#else
constexpr bool with_cuda = false;
#endif

void check_built(Device device) {
    if (with_cuda || !device.is_cuda()) return;
    throw DeviceError(fmt::format("Cannot use cuda:{}: {}. Use the CPU.", device.gpu, why_unusable(device)));
}

void check_setting(const char* name, double value, double low, double high) {
    if (value >= low && value <= high) return;
    throw ConfigError(fmt::format("{} = {} cannot work. Use a value from {} to {}.", name, value, low, high));
}

void check_points(Points points, Device device) {
    check_built(device);
    check_setting("dimensions", points.dimensions, 1, 65536);
    if (points.values.size() % points.dimensions != 0) {
        throw ConfigError(fmt::format("{} values do not make whole points of {} dimensions. Check the table's shape.",
                                      points.values.size(), points.dimensions));
    }
    group::check_count(points.values.size(), "values");
}

}  // namespace

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling,
                                Device device) {
    check_built(device);
    group::check_tolerances(tolerances);
    group::check_count(hits.size(), "hits");
    if (hits.empty()) return {};
    if constexpr (with_cuda) {
        // The CPU labels fewer hits than this in less time than it takes to launch the kernels.
        constexpr std::size_t few = 400;
        if (device.is_cuda() && (gpu::holds(device.gpu, hits.data()) || hits.size() >= few)) {
            return gpu::label(device.gpu, hits, tolerances, labelling);
        }
    }
    // Waking other threads would take longer than labelling few hits does.
    constexpr std::size_t few_for_threads = 1000;
    if (hits.size() >= few_for_threads) return cpu::label(hits, tolerances, labelling);
    thread_local tbb::task_arena alone(1);
    return alone.execute([&] { return cpu::label(hits, tolerances, labelling); });
}

DbscanResult dbscan(Points points, double eps, int min_points, Device device) {
    check_points(points, device);
    const auto length = static_cast<std::int32_t>(points.count());
    return dbscan(points, {&length, 1}, eps, min_points, device);
}

DbscanResult dbscan(Points points, std::span<const std::int32_t> lengths, double eps, int min_points, Device device) {
    check_points(points, device);
    check_setting("eps", eps, 1e-45, 1e38);
    check_setting("min_points", min_points, 1, 2e9);
    const std::size_t rows = lengths.empty() ? 0 : points.count() / lengths.size();
    if (rows * lengths.size() != points.count()) {
        throw ConfigError(fmt::format("{} rows do not make {} equal sets. Pad every set to the same number of rows.",
                                      points.count(), lengths.size()));
    }
    for (const std::int32_t length : lengths) check_setting("A set's length", length, 0, static_cast<double>(rows));
    if (std::ranges::count(lengths, 0) == std::ssize(lengths)) {
        return {std::vector(points.count(), DbscanResult::padding),
                std::vector<std::uint8_t>(points.count()),
                {},
                {},
                std::vector<std::int32_t>(lengths.size() + 1)};
    }
    if constexpr (with_cuda) {
        if (device.is_cuda()) return gpu::dbscan(device.gpu, points, lengths, eps, min_points);
    }
    return cpu::dbscan(points, lengths, eps, min_points);
}

KmeansResult kmeans(Points points, int k, const KmeansOptions& options, Device device) {
    check_points(points, device);
    check_setting("tolerance", options.tolerance, 0, 1);
    check_setting("max_rounds", options.max_rounds, 0, 2e9);
    if (points.count() == 0 && k >= 0) return {};
    if (k < 1 || static_cast<std::size_t>(k) > points.count()) {
        throw ConfigError(
            fmt::format("k = {} cannot work for {} points. Use at least 1 cluster, and no more than there are points.",
                        k, points.count()));
    }
    if (!options.centres.empty() && options.centres.size() != static_cast<std::size_t>(k) * points.dimensions) {
        throw ConfigError(
            fmt::format("The centres have {} values, which is not k = {} rows of {}. Give one row for each cluster.",
                        options.centres.size(), k, points.dimensions));
    }
    group::check_values(options.centres, points.dimensions, "Centre", 0);
    if constexpr (with_cuda) {
        if (device.is_cuda()) return gpu::kmeans(device.gpu, points, k, options);
    }
    return cpu::kmeans(points, k, options);
}

TsneResult tsne(Points points, const TsneOptions& options, Device device) {
    check_points(points, device);
    check_setting("perplexity", options.perplexity, 1, 1e6);
    check_setting("rounds", options.rounds, 0, 1e6);
    check_setting("exaggeration", options.exaggeration, 1, 1000);
    check_setting("theta", options.theta, 0, 1);
    if (points.count() == 0) return {};
    if constexpr (with_cuda) {
        if (device.is_cuda()) return gpu::tsne(device.gpu, points, options);
    }
    return cpu::tsne(points, options);
}

}  // namespace hd
