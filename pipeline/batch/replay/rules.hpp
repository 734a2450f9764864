#pragma once

#include <string>
#include <vector>

#include "hd/replay.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

/// The settings for a replay: `stored`, but for this machine, changed as the options ask.
/// Throws ConfigError, naming `input`, for any that the hits of `origin` cannot honour.
Settings replay_settings(const std::string& input, const Origin& origin, Settings stored, const ReplayOptions& options);

/// Where to group so many hits. Few are not worth starting a GPU for, unless it was asked for by name.
Device grouping_device(const Settings& settings, std::int64_t hits);

/// Rejects an accepted candidate that lies outside a range of DM or width which the replay has narrowed.
void apply_limits(Candidate& candidate, const Settings& settings, const Settings& searched);

}  // namespace hd
