#include "hd/device.hpp"

#include <spdlog/spdlog.h>

#include <charconv>

#include "hd/error.hpp"
#include "kernels/cpu/probe.hpp"
#include "kernels/cuda/probe.hpp"

namespace hd {

std::string why_unusable(Device device) {
    if (!device.is_cuda()) return "";
#ifdef HODR_WITH_CUDA
    return gpu::why_unusable(device.gpu);
#else
    return "this hodr was built without CUDA";
#endif
}

std::string describe([[maybe_unused]] Device device) {
#ifdef HODR_WITH_CUDA
    if (device.is_cuda()) return fmt::format("cuda:{} ({})", device.gpu, gpu::name(device.gpu));
#endif
    return fmt::format("cpu ({})", cpu::vector_name());
}

Device choose_device(const std::string& name) {
    if (name == "cpu") return Device::cpu();
    Device device = Device::cuda();
    if (name != "auto" && name != "cuda") {
        const std::string_view prefix = "cuda:";
        const char* end = name.data() + name.size();
        device.gpu = -1;
        if (!name.starts_with(prefix) || std::from_chars(&name[prefix.size()], end, device.gpu).ptr != end ||
            !device.is_cuda()) {
            throw ConfigError(fmt::format("device = '{}' is not a device. Use auto, cpu, cuda or cuda:N.", name));
        }
    }
    const std::string why = why_unusable(device);
    if (why.empty()) return device;
    if (name != "auto") throw DeviceError(fmt::format("Cannot use {}: {}. Use --device cpu or auto.", name, why));
    spdlog::info("Using the CPU: {}.", why);
    return Device::cpu();
}

}  // namespace hd
