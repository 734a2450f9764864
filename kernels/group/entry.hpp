#pragma once

// The algorithms of this folder as compiled for each device. Their arguments have been checked, apart from the values
// of the data, and they are given at least one hit or point.

#include <cstdint>
#include <span>
#include <vector>

#include "hd/dbscan.hpp"
#include "hd/kmeans.hpp"
#include "hd/label.hpp"
#include "hd/tsne.hpp"

namespace hd::cpu {

std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling);
DbscanResult dbscan(Points points, std::span<const std::int32_t> lengths, double eps, int min_points);
KmeansResult kmeans(Points points, int k, const KmeansOptions& options);
TsneResult tsne(Points points, const TsneOptions& options);

}  // namespace hd::cpu

namespace hd::gpu {

/// Whether `address` is in the memory of GPU `index`. Throws ConfigError if it is in that of another.
bool holds(int index, const void* address);

std::vector<std::int32_t> label(int index, std::span<const Hit> hits, const Tolerances& tolerances,
                                Labelling labelling);
DbscanResult dbscan(int index, Points points, std::span<const std::int32_t> lengths, double eps, int min_points);
KmeansResult kmeans(int index, Points points, int k, const KmeansOptions& options);
TsneResult tsne(int index, Points points, const TsneOptions& options);

}  // namespace hd::gpu
