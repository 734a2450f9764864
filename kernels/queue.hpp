#pragma once

#include <cstdint>

namespace hd::kernels {

/// How a backend's kernels get their turn on a GPU.
enum class Queue : std::uint8_t {
    own,
    urgent,  ///< ahead of the others
    live,    ///< in launches that all the live beams of the GPU share
};

}  // namespace hd::kernels
