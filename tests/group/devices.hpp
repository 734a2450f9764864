#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "hd/device.hpp"

/// Runs the rest of the test on the CPU, and again on the GPU if there is one.
inline hd::Device each_device() {
    const hd::Device device{GENERATE(-1, 0)};
    const std::string why = hd::why_unusable(device);
    if (!why.empty()) SKIP(why);
    return device;
}
