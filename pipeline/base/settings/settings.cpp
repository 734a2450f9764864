#include "hd/settings.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "hd/error.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/sites/sites.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {
namespace {

bool matches(std::string_view choice, std::string_view text) {
    if (!choice.ends_with(":N")) return choice == text;
    choice.remove_suffix(1);
    return text.starts_with(choice) && text.size() > choice.size() &&
           text.find_first_not_of("0123456789", choice.size()) == std::string_view::npos;
}

void check_choice(const Setting& setting, std::string_view text) {
    for (const auto choice : std::views::split(setting.choices, '|')) {
        if (matches({choice.begin(), choice.end()}, text)) return;
    }
    throw ConfigError(fmt::format("{} = '{}' is not a choice. Use one of {}.", setting.name, text, setting.choices));
}

void check_number(const Setting& setting, double value) {
    if (!setting.choices.empty()) {
        check_choice(setting, fmt::to_string(value));
    } else if (std::isnan(value) || value < setting.min || value > setting.max) {
        throw ConfigError(fmt::format("{} = {} is out of range. Use {} to {} ({}).", setting.name, value, setting.min,
                                      setting.max, setting.unit));
    }
}

void parse(const Setting& setting, const std::string& text, double& value) {
    const double number = parse_number(setting.name, text);
    check_number(setting, number);
    value = number;
}

void parse(const Setting& setting, const std::string& text, std::int64_t& value) {
    const std::int64_t number = parse_whole(setting.name, text);
    check_number(setting, static_cast<double>(number));
    value = number;
}

void parse(const Setting& setting, const std::string& text, bool& value) {
    const std::string word = input::lower_case(text);
    if (word != "true" && word != "false") {
        throw ConfigError(fmt::format("{} = '{}' must be true or false.", setting.name, text));
    }
    value = word == "true";
}

void parse(const Setting& setting, const std::string& text, std::string& value) {
    if (setting.choices.empty()) {
        value = text;
    } else {
        check_choice(setting, input::lower_case(text));
        value = input::lower_case(text);
    }
}

}  // namespace

double as_written(float value) { return parse_number("a default", fmt::to_string(value)); }

void Setting::assign(Settings& settings, std::span<const std::string> items) const {
    std::visit(
        [&]<class T>(T Settings::* field) {
            if constexpr (std::is_same_v<T, std::vector<std::string>>) {
                (settings.*field).assign(items.begin(), items.end());
            } else {
                if (items.size() != 1)
                    throw ConfigError(fmt::format("{} takes one value, not {}.", name, items.size()));
                parse(*this, items.front(), settings.*field);
            }
        },
        member);
}

std::string Setting::text(const Settings& settings) const {
    return std::visit(
        [&]<class T>(T Settings::* field) {
            if constexpr (std::is_same_v<T, std::vector<std::string>>) {
                return fmt::to_string(fmt::join(settings.*field, ","));
            } else {
                return fmt::to_string(settings.*field);
            }
        },
        member);
}

std::vector<std::string> Setting::items(const Settings& settings) const {
    const auto* list = std::get_if<std::vector<std::string> Settings::*>(&member);
    return list != nullptr ? settings.**list : std::vector{text(settings)};
}

const Setting& find_setting(std::string_view name) {
    std::string key = input::lower_case(name);
    std::ranges::replace(key, '-', '_');
    std::vector<std::string> names;
    for (const Setting& setting : all_settings()) {
        if (setting.name == key) return setting;
        names.emplace_back(setting.name);
    }
    throw ConfigError(
        fmt::format("'{}' is not a setting.{} `hodr search --help` lists them.", name, suggestion(key, names)));
}

void validate(const Settings& settings) {
    for (const Setting& setting : all_settings()) {
        if (!setting.choices.empty()) {
            check_choice(setting, setting.text(settings));
        } else if (const auto* real = std::get_if<double Settings::*>(&setting.member)) {
            check_number(setting, settings.**real);
        } else if (const auto* whole = std::get_if<std::int64_t Settings::*>(&setting.member)) {
            check_number(setting, static_cast<double>(settings.**whole));
        }
    }
    if (!settings.telescope.empty()) parse_site(settings.telescope);
    if (settings.dm_min > settings.dm_max) {
        throw ConfigError(fmt::format("dm_min = {} is above dm_max = {}. Lower the one or raise the other.",
                                      settings.dm_min, settings.dm_max));
    }
}

double coherent_dm_of(const Header& header, const Settings& settings) {
    if (settings.coherent_dm >= 0) return settings.coherent_dm;
    return header.coherent_dm != 0 ? header.coherent_dm : header.removed_dm;
}

}  // namespace hd
