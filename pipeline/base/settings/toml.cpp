#include <spdlog/fmt/fmt.h>
#include <toml++/toml.h>

#include <set>

#include "hd/error.hpp"
#include "hd/settings.hpp"
#include "pipeline/base/settings/words.hpp"

namespace hd {
namespace {

// A value goes through text, so that a file and a flag are held to the same rules.
std::string text_of(const Setting& setting, const toml::node& node) {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* whole = node.as_integer()) return fmt::to_string(whole->get());
    if (const auto* real = node.as_floating_point()) return fmt::to_string(real->get());
    if (const auto* flag = node.as_boolean()) return fmt::to_string(flag->get());
    throw ConfigError(
        fmt::format("{} takes a number, a quoted text, true or false, or a flat list of those.", setting.name));
}

std::vector<std::string> items_of(const Setting& setting, const toml::node& node) {
    if (!node.is_array()) return {text_of(setting, node)};
    std::vector<std::string> items;
    for (const toml::node& item : *node.as_array()) items.push_back(text_of(setting, item));
    return items;
}

toml::table parse(const std::filesystem::path& file) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(file, error)) {
        throw ConfigError(fmt::format("{}: {}. --config takes a TOML file.", file.string(),
                                      error ? error.message() : "not a regular file"));
    }
    try {
        return toml::parse_file(file.string());
    } catch (const toml::parse_error& problem) {
        throw ConfigError(fmt::format("{}:{}: {}. Write one `key = value` on a line, with text in quotes, in UTF-8.",
                                      file.string(), problem.source().begin.line, problem.description()));
    }
}

}  // namespace

Settings load_settings(const std::filesystem::path& file, Settings settings) {
    std::set<const Setting*> seen;
    for (const auto& [key, node] : parse(file)) {
        try {
            if (node.is_table()) throw ConfigError(fmt::format("settings have no sections. Remove [{}].", key.str()));
            const Setting& setting = find_setting(key.str());
            if (!seen.insert(&setting).second)
                throw ConfigError(fmt::format("{} is set twice. Keep one.", setting.name));
            std::vector<std::string> items = items_of(setting, node);
            if (setting.is_path) {
                for (std::string& item : items) {
                    if (item.empty()) continue;
                    const std::string_view path = mask_path(item);
                    item = item.substr(0, item.size() - path.size()) + (file.parent_path() / path).string();
                }
            }
            setting.assign(settings, items);
        } catch (const ConfigError& problem) {
            throw ConfigError(fmt::format("{}:{}: {}", file.string(), key.source().begin.line, problem.what()));
        }
    }
    return settings;
}

}  // namespace hd
