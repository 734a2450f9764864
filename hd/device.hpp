#pragma once

#include <string>

namespace hd {

/// Where work runs.
struct Device {
    int gpu = -1;  ///< CUDA's device number; negative for the CPU

    static constexpr Device cpu() { return {}; }
    static constexpr Device cuda(int index = 0) { return {index}; }
    [[nodiscard]] constexpr bool is_cuda() const { return gpu >= 0; }
    friend bool operator==(Device, Device) = default;
};

/// Why `device` cannot be used, as a phrase; empty if it can.
std::string why_unusable(Device device);

/// For example "cpu (AVX2)" or "cuda:0 (NVIDIA H100 80GB HBM3)".
std::string describe(Device device);

/// Resolves "auto", "cpu", "cuda" or "cuda:N". "auto" falls back to the CPU and logs why.
/// Throws ConfigError for any other text, and DeviceError if a GPU that was asked for cannot be used.
Device choose_device(const std::string& name);

}  // namespace hd
