#pragma once

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "hd/device.hpp"

/// The first GPU. Skips the test if there is none, and fails it if there is one that does not work.
inline hd::Device gpu_or_skip() {
    const std::string why = hd::why_unusable(hd::Device::cuda());
    for (const char* missing : {"no NVIDIA driver", "there is no GPU", "built without CUDA"}) {
        if (why.find(missing) != std::string::npos) SKIP(why);
    }
    if (!why.empty()) FAIL(why);
    return hd::Device::cuda();
}

/// Makes two cases of the body that follows, which has `device`: one for the CPU, and one tagged [gpu].
#define TEST_ON_EACH_DEVICE(name) HODR_DEVICE_CASES(name, INTERNAL_CATCH_UNIQUE_NAME(on_device_))
#define HODR_DEVICE_CASES(name, body)                          \
    static void body(hd::Device device);                       \
    TEST_CASE(name " (CPU)") { body(hd::Device::cpu()); }      \
    TEST_CASE(name " (GPU)", "[gpu]") { body(gpu_or_skip()); } \
    static void body(hd::Device device)
