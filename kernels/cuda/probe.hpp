#pragma once

#include <string>

namespace hd::gpu {

/// Why GPU `index` cannot run this build's kernels; empty if it can. Creates the GPU's context.
std::string why_unusable(int index);

std::string name(int index);

}  // namespace hd::gpu
