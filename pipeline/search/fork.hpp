#pragma once

#include <functional>

#include "hd/source.hpp"

namespace hd {

/// Runs `main` here and `side` on a thread of its own, each with its view of one stream, whose spectra are released
/// when both are done with them. If either throws, the other is stopped when its next wait is over, and that exception
/// is thrown.
void fork_stream(const Source& stream, const std::function<void(const Source&)>& main,
                 const std::function<void(const Source&)>& side);

}  // namespace hd
