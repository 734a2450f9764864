#pragma once

#include <filesystem>
#include <memory>

#include "hd/source.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

/// The data that were searched, where they were or else under `folder`. Throws InputError, which says why they cannot
/// be had and what to do, without a final full stop.
std::unique_ptr<Source> open_data(const Origin& origin, const std::filesystem::path& folder);

}  // namespace hd
