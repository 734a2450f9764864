#pragma once

#include <string>

namespace hd::cpu {

/// The instruction set that the CPU kernels use on this machine.
std::string vector_name();

}  // namespace hd::cpu
