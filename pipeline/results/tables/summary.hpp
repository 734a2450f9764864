#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hd/error.hpp"
#include "hd/run.hpp"

namespace hd {

/// A data, mask or catalogue file.
struct InputFile {
    std::string path;
    std::int64_t bytes = 0;
    double modified = 0;  ///< Unix time
};

/// As they are now.
std::vector<InputFile> inputs_of(const Settings& settings, std::span<const std::filesystem::path> files);

/// What an observation's results were made from.
struct Provenance {
    const Settings& settings;
    std::span<const std::filesystem::path> files;
    /// Noted before the search, so that one of a file that was still being copied does not pass for finished.
    std::vector<InputFile> inputs = inputs_of(settings, files);
};

/// Sets the outcome's error, and logs it with the file's name.
void record_failure(Outcome& outcome, const Error& error);

/// The text of one observation's summary.json.
std::string summary_json(const Provenance& provenance, const Header& header, const Summary& summary);

/// The text of a summary's "settings".
std::string settings_json(const Settings& settings);

/// The text of the summary.json above the folders of several observations, whose own summaries it reads and totals.
std::string batch_json(const std::filesystem::path& folder, std::span<const Outcome> outcomes);

/// Adds the time that the search in `folder` took to `summary`, and takes its device.
void add_costs(const std::filesystem::path& folder, Summary& summary);

/// The folders of a run's several observations, in order; nothing unless its summary lists them as they are.
std::optional<std::vector<std::filesystem::path>> batch_folders(const std::filesystem::path& folder);

// Each of these says how the results in `folder` differ from those that are wanted, in words that follow
// "holds results", or is empty if they do not. Settings that only choose the hardware make no difference.

/// Wanted are complete results made by this version, with these settings, from these unchanged files.
std::string difference(const std::filesystem::path& folder, const Provenance& provenance);

/// Wanted are results of one observation or several, made by this version with these settings from any of these files.
std::string loss_by_replacing(const std::filesystem::path& folder, const Provenance& provenance);

}  // namespace hd
