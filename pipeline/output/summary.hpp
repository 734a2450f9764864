#pragma once

#include <filesystem>
#include <span>
#include <string>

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
std::string batch_json(const Settings& settings, const std::filesystem::path& folder,
                       std::span<const Outcome> outcomes);

/// Whether `folder` holds complete results made by this version, with these settings, from these unchanged files.
bool made_from(const std::filesystem::path& folder, const Provenance& provenance);

}  // namespace hd
