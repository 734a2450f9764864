#pragma once

#include <filesystem>

#include "pipeline/analysis/bursts/cluster_fit.hpp"

namespace hd::bursts {

/// Throws ConfigError.
void validate(const BurstPictureOptions& options);

/// Two columns of a journal wide: the data, the model and the residual, each under its profile.
void draw_burst(const std::filesystem::path& path, const ClusterFit& fit, const ClusterFit::Burst& burst,
                const BurstPictureOptions& options);

}  // namespace hd::bursts
