#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hd/header.hpp"
#include "hd/hit.hpp"

namespace hd {

/// The decimal number that `value` prints as: 2.1F gives 2.1, where a cast gives 2.0999999.
double as_written(float value);

/// Everything that a user can set for a search. all_settings() gives each member its unit, meaning and limits.
struct Settings {
    double dm_min = 0;
    double dm_max = 3000;
    double coherent_dm = -1;
    double width_max = 0;
    double threshold = 7;
    std::int64_t bands = 8;
    bool background = false;
    std::string weights;
    std::string group = "snr";
    double group_time = as_written(Tolerances{}.time);
    double group_dm = as_written(Tolerances{}.dm);
    double group_width = as_written(Tolerances{}.width);
    std::string families = "dbscan";
    double family_radius = 1;
    std::int64_t family_count = 0;
    std::vector<std::string> catalogue;
    std::string telescope;
    double source_radius = 0.5;
    std::string device = "auto";
    std::int64_t threads = 0;
    std::int64_t block_samples = 0;
    double gpu_memory = 0;
    double start = 0;
    double duration = 0;
    bool clean = true;
    std::vector<std::string> zap;
    std::vector<std::string> mask;
    std::string signedness = "auto";
    std::string bit_order = "auto";
    std::string intensity = "auto";
    bool join = true;
};

/// The one declaration of a setting, from which come its flag, TOML key, help, validation and JSON form.
struct Setting {
    /// What a replay can do with it.
    enum class Scope : std::uint8_t {
        search,   ///< nothing: the hits depend on it
        replay,   ///< change it; the stored value is the default
        machine,  ///< change it; the stored value is ignored
    };

    std::string_view name;  ///< the TOML key; the flag has hyphens for its underscores
    std::variant<double Settings::*, std::int64_t Settings::*, bool Settings::*, std::string Settings::*,
                 std::vector<std::string> Settings::*>
        member;
    std::string_view unit = {};  ///< of a number; for text, a word for what it holds
    std::string_view help = {};
    double min = 0, max = 0;        ///< inclusive limits of a number without choices
    std::string_view choices = {};  ///< separated by '|'; a final ":N" stands for any whole number
    bool is_path = false;           ///< in a TOML file, relative to that file
    Scope scope = Scope::search;

    /// Sets the member from text as a user types it: one item, or any number for a list. Throws ConfigError.
    void assign(Settings& settings, std::span<const std::string> items) const;
    /// The member's value as a user would type it.
    [[nodiscard]] std::string text(const Settings& settings) const;
    /// The member's value as assign() takes it.
    [[nodiscard]] std::vector<std::string> items(const Settings& settings) const;
};

std::span<const Setting> all_settings();

/// Finds a setting whatever the letter case, with hyphens or underscores. Throws ConfigError naming the nearest.
const Setting& find_setting(std::string_view name);

/// `settings`, changed by a TOML file. Throws ConfigError with the file and line.
Settings load_settings(const std::filesystem::path& file, Settings settings = {});

/// The DM that was removed within each channel: the setting, else the header's, else any that was removed between them.
double coherent_dm_of(const Header& header, const Settings& settings);

/// Throws ConfigError if a setting is outside its limits or contradicts another.
void validate(const Settings& settings);

}  // namespace hd
