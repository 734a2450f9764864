#pragma once

// One source from several. Each element of `parts` is what open_band() takes.

#include "pipeline/input/files/formats.hpp"

namespace hd::input {

/// The parts follow each other in time, and their spectra end on a byte.
std::unique_ptr<Source> join_in_time(std::vector<Paths> parts, const InputOptions& options);

/// The parts begin together, and their channels are laid side by side in this order. A part that ends early is
/// continued with zeros.
std::unique_ptr<Source> join_in_frequency(const std::vector<Paths>& parts, const InputOptions& options);

}  // namespace hd::input
