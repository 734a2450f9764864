#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "hd/mask.hpp"
#include "hd/source.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd::bursts {

/// What there is of a run's raw data: the files that were searched, or the cuts of a live run.
struct RunData {
    std::unique_ptr<Source> source;
    std::vector<MaskedRegion> gaps{};  ///< between the cuts, in time order

    [[nodiscard]] bool has(double time_s) const;
};

/// `folder`, if any, is where the files or the cuts are now. Throws InputError, which gives the way out.
RunData open_run_data(const std::filesystem::path& store, const Origin& origin, const std::filesystem::path& folder);

}  // namespace hd::bursts
