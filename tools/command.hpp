#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "hd/settings.hpp"

namespace hd::cli {

inline constexpr int status_done = 0;
inline constexpr int status_failed = 1;
inline constexpr int status_bad_usage = 2;

struct Option {
    std::string name;   ///< "output,o" also gives -o
    std::string value;  ///< a word for its value; empty for a switch
    std::string help;
    bool repeats = false;
    bool hidden = false;  ///< taken, but left out of the help
};

/// A parsed command line. Options go by their long names. Whatever is wrong or missing is thrown as ConfigError.
struct Arguments {
    std::map<std::string, std::vector<std::string>> options;
    std::vector<std::filesystem::path> operands;

    [[nodiscard]] bool has(const std::string& name) const { return options.contains(name); }
    [[nodiscard]] std::vector<std::string> list(const std::string& name) const;
    /// Of an option that is required.
    [[nodiscard]] const std::string& text(const std::string& name) const;
    [[nodiscard]] double number(const std::string& name, double fallback) const;
    [[nodiscard]] std::int64_t whole(const std::string& name, std::int64_t fallback) const;
    /// The operands, of which there must be at least one.
    [[nodiscard]] std::span<const std::filesystem::path> files() const;
    /// `base`, changed by --config and then by the flags.
    [[nodiscard]] Settings settings(const Settings& base = {}) const;
};

/// A subcommand.
struct Command {
    std::string name;
    std::string usage;  ///< what follows the name
    std::string summary;
    std::vector<Option> options;
    int (*run)(const Arguments&) = nullptr;  ///< returns the exit status
    /// If set, the command has a syntax of its own, and this is given all its words in place of `run`.
    int (*run_words)(const std::vector<std::string>&) = nullptr;
};

/// Each subcommand's file has one of these, which makes it known.
struct Listed {
    /// The help lists the commands by `place`.
    Listed(int place, Command (*describe)()) noexcept;

    /// In the order of their places.
    static std::vector<Command> all();

private:
    int place_;
    Command (*describe_)();
    const Listed* next_;
};

/// The flag of one setting. Its help names `fallback` as the default, or else the usual value.
Option setting_option(const Setting& setting, const std::string& fallback = {});

/// `own` options, followed by --config and a flag for each setting. A replay's help has those that it can change.
std::vector<Option> with_settings(std::vector<Option> own, bool for_replay = false);

/// Parses the words after the subcommand's name, and runs it or prints its help.
int run(const Command& command, const std::vector<std::string>& words);

}  // namespace hd::cli
