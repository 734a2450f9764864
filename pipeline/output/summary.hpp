#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/run.hpp"

namespace hd {

/// What an observation's results were made from.
struct Provenance {
    const Settings& settings;
    std::span<const std::filesystem::path> files;
};

/// The text of one observation's summary.json.
std::string summary_json(const Provenance& provenance, const Header& header, const Summary& summary);

/// The text of the summary.json above the folders of several observations, whose own summaries it reads and totals.
std::string batch_json(const std::filesystem::path& folder, std::span<const Outcome> outcomes);

/// The folders of a run's several observations, in order; nothing unless its summary lists them as they are.
std::optional<std::vector<std::filesystem::path>> batch_folders(const std::filesystem::path& folder);

/// Whether `folder` holds complete results made by this version, with these settings, from these unchanged files.
bool made_from(const std::filesystem::path& folder, const Provenance& provenance);

}  // namespace hd
