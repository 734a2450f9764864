#pragma once

// Tells the formats apart, and passes on to each one's reader.

#include "hd/input.hpp"
#include "pipeline/input/files/piece.hpp"

namespace hd::input {

using Paths = std::vector<std::filesystem::path>;

/// What a file's header says of its place in an observation. Throws InputError.
Piece piece_of(const std::filesystem::path& path);

/// Opens files of one band that follow each other, and are in time order.
std::unique_ptr<Source> open_band(std::span<const std::filesystem::path> files, const InputOptions& options);

/// The parts, as File names them, of a file that was made by putting several end to end. Any other is its only part.
Paths parts_of_concatenated(const std::filesystem::path& path);

}  // namespace hd::input
