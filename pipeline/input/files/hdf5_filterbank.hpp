#pragma once

// Breakthrough Listen's filterbanks: a dataset `data` of [time][product][channel], with SIGPROC's keys as attributes.

#include <mutex>

#include "hd/input.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/input/files/piece.hpp"

namespace hd::input {

/// Not every build of HDF5 guards its own state, so whoever calls it holds this.
std::recursive_mutex& hdf5_mutex();

/// Whether this is an HDF5 file that opens, and holds something else, as FETCH's candidates do.
bool is_other_hdf5(const std::filesystem::path& path);

Piece hdf5_piece(const File& file);

std::unique_ptr<Source> open_hdf5(const File& file, const InputOptions& options);

}  // namespace hd::input
