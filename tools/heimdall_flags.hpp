#pragma once

// Heimdall's command line, and what it means here.

#include <string>
#include <vector>

#include "hd/header.hpp"
#include "pipeline/live/triggers/blocks.hpp"
#include "tools/command.hpp"

namespace hd::cli {

/// Heimdall's flags, as hidden options of ours.
std::vector<Option> heimdall_options();

/// Spells Heimdall's flags as those options, and leaves words that begin with two hyphens as they are. Like Heimdall
/// it only warns of other words. Throws ConfigError for a value that is missing or is no number.
std::vector<std::string> translate_heimdall(const std::vector<std::string>& words, std::span<const Option> own);

/// A line for each flag.
std::string heimdall_help();

/// The flags of a translated command line. They go by their names without the hyphen.
class HeimdallFlags {
public:
    /// Logs each flag that can have no effect.
    explicit HeimdallFlags(const Arguments& arguments);

    [[nodiscard]] bool has(std::string_view name) const { return !values(name).empty(); }
    /// Of a flag that was given; the last counts.
    [[nodiscard]] std::string text(std::string_view name) const { return values(name).back(); }
    [[nodiscard]] int verbosity() const;

    /// What can be said before the data are known. Our own options override the flags.
    [[nodiscard]] Settings settings() const { return arguments_.settings(base()); }
    [[nodiscard]] Settings settings(const Header& header) const;
    /// As -beam and -fswap change it.
    [[nodiscard]] Header changed(Header header) const;
    [[nodiscard]] BlockStyle block_style(const Header& header) const;

private:
    [[nodiscard]] std::vector<std::string> values(std::string_view name) const;
    [[nodiscard]] double number(std::string_view name, double fallback) const;
    [[nodiscard]] Settings base() const;

    const Arguments& arguments_;
};

}  // namespace hd::cli
