// The public entry points of kernels/group/: each checks its arguments and picks the device's build.

#include <format>

#include "hd/error.hpp"
#include "hd/label.hpp"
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
    throw DeviceError(std::format("Cannot use cuda:{}: {}. Use the CPU.", device.gpu, why_unusable(device)));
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
    return cpu::label(hits, tolerances, labelling);
}

}  // namespace hd
