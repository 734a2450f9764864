#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace hd {

/// `paths`, each only once, with every folder replaced by the data files under it in the order of their names. Hidden
/// files and the folder `results` are left out. Throws InputError if nothing is left.
std::vector<std::filesystem::path> find_data(std::span<const std::filesystem::path> paths,
                                             const std::filesystem::path& results);

/// The paths in a text file that has one on each line. Throws InputError if it has none.
std::vector<std::filesystem::path> read_list(const std::filesystem::path& list);

/// The size of the files that are there.
std::int64_t bytes_of(std::span<const std::filesystem::path> files);

/// Has the system fetch the start of a file into its cache. It never fails.
void read_ahead(const std::filesystem::path& file);

}  // namespace hd
