#pragma once

#include <cstddef>
#include <cstdint>

#include "hd/error.hpp"
#include "hd/hit.hpp"

namespace hd::group {

/// The error for a hit that fails hd::is_sound.
InputError unsound(const Hit& hit, std::int64_t index);

/// Throws ConfigError for tolerances that cannot work.
void check_tolerances(const Tolerances& tolerances);

/// Throws InputError if 32-bit indices cannot name `count` things.
void check_count(std::size_t count, const char* things);

}  // namespace hd::group
