// Writes a shell's completion script from the commands' own declarations.

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "tools/command.hpp"

namespace hd::cli {
namespace {

/// An option as a shell needs to know it.
struct Flag {
    std::string name, letter;  ///< without hyphens; there may be no letter
    std::string help;
    bool takes_value = false;
    bool takes_path = false;
    std::vector<std::string> choices;

    [[nodiscard]] std::vector<std::string> spellings() const {
        if (letter.empty()) return {"--" + name};
        return {"--" + name, "-" + letter};
    }
};

/// The words of a value such as "auto|cpu|cuda|cuda:N", but for those that stand for a number.
std::vector<std::string> choices_in(std::string_view value) {
    std::vector<std::string> choices;
    if (value.find('|') == std::string_view::npos) return choices;
    for (const std::string_view word : input::words(value, "|")) {
        if (!word.ends_with(":N")) choices.emplace_back(word);
    }
    return choices;
}

std::vector<Flag> flags_of(const Command& command) {
    std::vector<Flag> flags;
    if (command.run_words != nullptr) return flags;
    for (const Option& option : command.options) {
        if (option.hidden) continue;
        const auto names = input::words(option.name, ",");
        const std::string value = input::lower_case(option.value);
        const auto says = [&](std::string_view word) { return value.find(word) != std::string::npos; };
        flags.push_back({.name = std::string(names.front()),
                         .letter = std::string(names.size() > 1 ? names.back() : ""),
                         .help = option.help.substr(0, std::min(option.help.find(" (default"), option.help.find('\n'))),
                         .takes_value = !value.empty(),
                         .takes_path = says("file") || says("folder") || says("path"),
                         .choices = choices_in(option.value)});
    }
    flags.push_back({.name = "help", .letter = "h", .help = "print this help", .choices = {}});
    return flags;
}

/// The choices of a command whose operand is one of a few words.
std::vector<std::string> operand_choices(const Command& command) {
    return command.usage.find(' ') == std::string::npos ? choices_in(command.usage) : std::vector<std::string>{};
}

std::string escaped(std::string_view text, std::string_view special) {
    std::string result;
    for (const char letter : text) {
        if (special.find(letter) != std::string_view::npos) result += '\\';
        result += letter;
    }
    return result;
}

/// One word in double quotes, within which `special` would otherwise have a meaning.
std::string word_of(std::string_view text, std::string_view special = "\"\\$`") {
    return '"' + escaped(text, special) + '"';
}

std::string bash_script(std::span<const Command> commands) {
    std::string names, values, options;
    for (const Command& command : commands) {
        names += command.name + " ";
        std::vector<std::string> spellings;
        for (const Flag& flag : flags_of(command)) {
            for (const std::string& spelling : flag.spellings()) {
                spellings.push_back(spelling);
                if (flag.choices.empty()) continue;
                values += fmt::format("        \"{} {}\") words=\"{}\" ;;\n", command.name, spelling,
                                      fmt::join(flag.choices, " "));
            }
        }
        options += fmt::format("        \"{} -\"*) words=\"{}\" ;;\n", command.name, fmt::join(spellings, " "));
        if (const auto choices = operand_choices(command); !choices.empty())
            options += fmt::format("        \"{} \"*) words=\"{}\" ;;\n", command.name, fmt::join(choices, " "));
    }
    return fmt::format(R"sh(_hodr() {{
    local word=$2 before=$3 words=
    # bash splits --name=value into three words.
    [[ $before != = ]] || before=${{COMP_WORDS[COMP_CWORD - 2]}}
    ((COMP_CWORD > 1)) || words="{}--help --version"
    [[ $words ]] || case "${{COMP_WORDS[1]}} $before" in
{}    esac
    [[ $words ]] || case "${{COMP_WORDS[1]}} $word" in
{}    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _hodr hodr
)sh",
                       names, values, options);
}

std::string zsh_script(std::span<const Command> commands) {
    std::string names, cases;
    for (const Command& command : commands) {
        names += fmt::format("        {}\n", word_of(command.name + ":" + command.summary));
        cases += fmt::format("        {}) _arguments -s \\\n", command.name);
        for (const Flag& flag : flags_of(command)) {
            std::string value;
            if (flag.takes_value) value = flag.takes_path ? ":path:_files" : ":value: ";
            if (!flag.choices.empty())
                value = fmt::format(":value:({})", escaped(fmt::format("{}", fmt::join(flag.choices, " ")), ":"));
            for (const std::string& spelling : flag.spellings()) {
                const char* joint = !flag.takes_value ? "" : spelling.starts_with("--") ? "=" : "+";
                cases += fmt::format("            {} \\\n", word_of(fmt::format("*{}{}[{}]{}", spelling, joint,
                                                                                escaped(flag.help, "[]:\\"), value)));
            }
        }
        const auto choices = operand_choices(command);
        cases += choices.empty() ? "            '*:file:_files' ;;\n"
                                 : fmt::format("            ':value:({})' ;;\n", fmt::join(choices, " "));
    }
    return fmt::format(R"sh(#compdef hodr
_hodr() {{
    local -a subcommands=(
{}    )
    if ((CURRENT == 2)); then
        _describe command subcommands
        return
    fi
    shift words
    ((CURRENT--))
    case $words[1] in
{}    esac
}}
# Loaded from $fpath, or sourced.
if [[ $funcstack[1] == _hodr ]]; then _hodr "$@"; else compdef _hodr hodr; fi
)sh",
                       names, cases);
}

std::string fish_script(std::span<const Command> commands) {
    constexpr std::string_view special = "\"\\$";
    std::string script =
        "function __hodr_using\n    set -l words (commandline -opc)\n    test \"$words[2]\" = \"$argv[1]\"\nend\n";
    for (const Command& command : commands) {
        script += fmt::format("complete -c hodr -n __hodr_using -f -a {} -d {}\n", command.name,
                              word_of(command.summary, special));
        const std::string start = fmt::format("complete -c hodr -n '__hodr_using {}'", command.name);
        if (const auto choices = operand_choices(command); !choices.empty())
            script += fmt::format("{} -f -a '{}'\n", start, fmt::join(choices, " "));
        for (const Flag& flag : flags_of(command)) {
            script += fmt::format("{} -l {}", start, flag.name);
            if (!flag.letter.empty()) script += " -s " + flag.letter;
            if (flag.takes_value) script += flag.takes_path ? " -r" : " -x";
            if (!flag.choices.empty()) script += fmt::format(" -a '{}'", fmt::join(flag.choices, " "));
            script += fmt::format(" -d {}\n", word_of(flag.help, special));
        }
    }
    return script;
}

int print_script(const Arguments& arguments) {
    const std::string shell = arguments.operands.size() == 1 ? arguments.operands.front().string() : "";
    const auto script = shell == "bash"   ? bash_script
                        : shell == "zsh"  ? zsh_script
                        : shell == "fish" ? fish_script
                                          : nullptr;
    if (script == nullptr) throw ConfigError("Name one shell: bash, zsh or fish.");
    fmt::print("{}", script(Listed::all()));
    return status_done;
}

Command completion_command() {
    return {.name = "completion",
            .usage = "bash|zsh|fish",
            .summary = "print a script with which a shell completes hodr's commands",
            .options = {},
            .run = print_script};
}

const Listed completion_listed(900, completion_command);

}  // namespace
}  // namespace hd::cli
