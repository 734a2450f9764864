#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/device.hpp"
#include "hd/hit.hpp"

namespace hd {

enum class Labelling : std::uint8_t {
    /// Each hit points to the brightest hit that coincides with it, itself included; of equals, the first.
    /// Its label is the index of the hit at the end of that chain.
    snr,
    /// A hit's label is the lowest index in its connected component.
    min_label,
};

/// Labels every hit; hits with one label are a group. The result is the same on every device.
///
/// `hits` is in host memory or, with all writes to it finished, on the GPU that `device` names. Any thread may call
/// this; it waits for no other work on the GPU. Throws ConfigError for tolerances that cannot work, InputError for a
/// hit that is not finite or has no width, and DeviceError if the GPU fails.
std::vector<std::int32_t> label(std::span<const Hit> hits, const Tolerances& tolerances, Labelling labelling,
                                Device device);

}  // namespace hd
