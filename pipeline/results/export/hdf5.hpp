#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "pipeline/results/export/images.hpp"

namespace hd {

/// Throws ConfigError if this build cannot write HDF5.
void require_hdf5();

/// A candidate's name as `your` gives it, without ".h5".
std::string fetch_name(const HeimdallRow& row, const Header& header);

/// Writes the images, with the attributes that `your` gives them. Several threads may call it. Throws OutputError.
void write_fetch_file(const std::filesystem::path& path, const FetchImages& images, const Candidate& candidate,
                      const Source& source, const std::vector<bool>& blank);

}  // namespace hd
