#include "kernels/cpu/probe.hpp"

#include <hwy/targets.h>

namespace hd::cpu {

std::string vector_name() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

}  // namespace hd::cpu
