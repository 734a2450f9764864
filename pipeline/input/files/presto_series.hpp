#pragma once

// PRESTO's time series: bare floats in NAME.dat, which NAME.inf describes.

#include "pipeline/base/io/file.hpp"
#include "pipeline/input/files/piece.hpp"

namespace hd::input {

/// Whether the name ends in .dat, and there is an .inf beside it.
bool is_presto_series(const std::filesystem::path& path);

Piece presto_piece(const File& file);

std::unique_ptr<Source> open_presto_series(File file);

}  // namespace hd::input
