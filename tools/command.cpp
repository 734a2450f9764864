#include "tools/command.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <iostream>
#include <ranges>
#include <utility>

#include "hd/error.hpp"
#include "pipeline/base/settings/words.hpp"

namespace hd::cli {
namespace {

const Listed* last_listed = nullptr;

namespace po = boost::program_options;

bool is_switch(const Setting& setting) { return std::holds_alternative<bool Settings::*>(setting.member); }

std::string flag(const Setting& setting) {
    std::string name(setting.name);
    std::ranges::replace(name, '_', '-');
    return name;
}

std::string long_name(const Option& option) { return option.name.substr(0, option.name.find(',')); }

po::options_description describe_options(const Command& command, bool with_hidden) {
    constexpr unsigned columns = 110;
    po::options_description description("Options", columns, columns - 38);
    for (const Option& option : command.options) {
        if (option.hidden && !with_hidden) continue;
        if (option.value.empty()) {
            description.add_options()(option.name.c_str(), option.help.c_str());
        } else {
            description.add_options()(option.name.c_str(), po::value<std::string>()->value_name(option.value),
                                      option.help.c_str());
        }
    }
    description.add_options()("help,h", "print this help");
    return description;
}

std::vector<po::option> split(const Command& command, const std::vector<std::string>& words) {
    const po::options_description description = describe_options(command, true);
    // No abbreviations: a new option would change what a script's old one means.
    constexpr int style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
    try {
        return po::command_line_parser(words).options(description).style(style).run().options;
    } catch (const po::unknown_option& error) {
        std::vector<std::string> known;
        std::ranges::transform(command.options, std::back_inserter(known),
                               [](const Option& o) { return "--" + long_name(o); });
        const std::string word = error.get_option_name();
        throw ConfigError(fmt::format("{} is not an option.{} `hodr {} --help` lists them.", word,
                                      suggestion(word.substr(0, word.find('=')), known), command.name));
    } catch (const po::error& error) {
        throw ConfigError(fmt::format("{}. See `hodr {} --help`.", error.what(), command.name));
    }
}

}  // namespace

std::vector<std::string> Arguments::list(const std::string& name) const {
    return has(name) ? options.at(name) : std::vector<std::string>{};
}

const std::string& Arguments::text(const std::string& name) const {
    if (!has(name)) throw ConfigError(fmt::format("--{} is required. See --help.", name));
    return options.at(name).front();
}

double Arguments::number(const std::string& name, double fallback) const {
    return has(name) ? parse_number("--" + name, text(name)) : fallback;
}

std::int64_t Arguments::whole(const std::string& name, std::int64_t fallback) const {
    return has(name) ? parse_whole("--" + name, text(name)) : fallback;
}

std::span<const std::filesystem::path> Arguments::files() const {
    if (operands.empty()) throw ConfigError("Name at least one file. See --help.");
    return operands;
}

Settings Arguments::settings(const Settings& base) const {
    Settings settings = has("config") ? load_settings(text("config"), base) : base;
    for (const Setting& setting : all_settings()) {
        const std::string name = flag(setting);
        std::vector<std::string> items = list(name);
        if (is_switch(setting) && has(name)) items = {"true"};
        if (is_switch(setting) && has("no-" + name)) {
            if (has(name)) throw ConfigError(fmt::format("--{0} and --no-{0} contradict each other. Keep one.", name));
            items = {"false"};
        }
        if (!items.empty()) setting.assign(settings, items);
    }
    validate(settings);
    return settings;
}

Option setting_option(const Setting& setting, const std::string& fallback) {
    const bool is_list = std::holds_alternative<std::vector<std::string> Settings::*>(setting.member);
    const std::string_view value = setting.choices.empty() ? setting.unit : setting.choices;
    const std::string note =
        is_list ? "may be repeated" : "default: " + (fallback.empty() ? setting.text(Settings{}) : fallback);
    return {.name = flag(setting),
            .value = std::string(value),
            .help = fmt::format("{} ({})", setting.help, note),
            .repeats = is_list};
}

std::vector<Option> with_settings(std::vector<Option> own, bool for_replay) {
    own.push_back({"config", "file", "a TOML file of the settings below; flags override it"});
    for (const Setting& setting : all_settings()) {
        const bool hidden = for_replay && setting.scope == Setting::Scope::search;
        const bool stored = for_replay && setting.scope == Setting::Scope::replay;
        own.push_back(setting_option(setting, stored ? "as in the run" : ""));
        own.back().hidden = hidden;
        if (is_switch(setting)) {
            own.push_back({"no-" + flag(setting), "", fmt::format("do not {}", setting.help), false, hidden});
        }
    }
    return own;
}

Listed::Listed(int place, Command (*describe)()) noexcept
    : place_(place), describe_(describe), next_(std::exchange(last_listed, this)) {}

std::vector<Command> Listed::all() {
    std::map<int, Command> by_place;
    for (const Listed* listed = last_listed; listed != nullptr; listed = listed->next_)
        by_place.emplace(listed->place_, listed->describe_());
    const auto commands = std::views::values(by_place);
    return {commands.begin(), commands.end()};
}

int run(const Command& command, const std::vector<std::string>& words) {
    if (command.run_words != nullptr) return command.run_words(words);
    Arguments arguments;
    for (const po::option& given : split(command, words)) {
        if (given.string_key.empty()) {
            arguments.operands.emplace_back(given.value.front());
        } else {
            std::ranges::copy(given.value, std::back_inserter(arguments.options[given.string_key]));
        }
    }
    if (arguments.has("help")) {
        std::cout << "hodr " << command.name << ": " << command.summary << "\n\nUsage: hodr " << command.name << ' '
                  << command.usage << "\n\n"
                  << describe_options(command, false);
        return status_done;
    }
    // As is usual, the last of an option counts, so that a script can override the flags of a wrapper.
    for (const Option& option : command.options) {
        const auto given = arguments.options.find(long_name(option));
        if (given == arguments.options.end() || option.repeats || given->second.empty()) continue;
        given->second.erase(given->second.begin(), given->second.end() - 1);
    }
    return command.run(arguments);
}

}  // namespace hd::cli
