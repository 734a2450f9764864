#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "hd/error.hpp"
#include "hd/hit.hpp"

namespace hd::group {

/// Squared distances between values within this fit a float.
constexpr float value_limit = 1e15F;

/// Throws InputError at the first value beyond value_limit. `what` and `first_row` name the rows.
void check_values(std::span<const float> values, int dimensions, const char* what, std::int64_t first_row);

/// The error for a hit that fails hd::is_sound.
InputError unsound(const Hit& hit, std::int64_t index);

/// Throws ConfigError for tolerances that cannot work.
void check_tolerances(const Tolerances& tolerances);

/// Throws InputError if 32-bit indices cannot name `count` things.
void check_count(std::size_t count, const char* things);

}  // namespace hd::group
