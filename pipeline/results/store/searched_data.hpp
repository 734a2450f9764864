#pragma once

#include <filesystem>
#include <memory>

#include "hd/source.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

/// The data that were searched, where they were or else in `folder`. Throws InputError, which says why they cannot be
/// had.
std::unique_ptr<Source> open_data(const Origin& origin, const std::filesystem::path& folder);

}  // namespace hd
