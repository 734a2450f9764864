#include <spdlog/spdlog.h>

#include <csignal>
#include <new>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/base/settings/words.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"

namespace hd::cli {
namespace {

void print_help(std::FILE* out, std::span<const Command> commands) {
    fmt::print(out, "hodr searches radio data for single dispersed pulses.\n\nUsage: hodr COMMAND [options]\n\n");
    for (const Command& command : commands) fmt::print(out, "  {:<12}{}\n", command.name, command.summary);
    fmt::print(out, "\n`hodr COMMAND --help` lists a command's options, and `hodr --version` prints the version.\n");
}

int dispatch(const std::vector<std::string>& words) {
    const std::vector commands = Listed::all();
    if (words.empty()) {
        print_help(stderr, commands);
        return status_bad_usage;
    }
    const std::string& name = words.front();
    if (name == "--help" || name == "-h" || name == "help") {
        print_help(stdout, commands);
        return status_done;
    }
    if (name == "--version") {
        fmt::print("hodr {}\n", version);
        return status_done;
    }
    std::vector<std::string> names;
    for (const Command& command : commands) {
        if (command.name == name) return run(command, {words.begin() + 1, words.end()});
        names.push_back(command.name);
    }
    throw ConfigError(fmt::format("'{}' is not a command.{} `hodr --help` lists them.", name, suggestion(name, names)));
}

int report(const char* problem, int status) {
    spdlog::error("hodr: {}", problem);
    return status;
}

}  // namespace
}  // namespace hd::cli

int main(int argc, char** argv) {
    using namespace hd::cli;
    try {
        set_up_process();
        std::vector<std::string> words(argv + 1, argv + argc);
        if (std::filesystem::path(argv[0]).filename() == "heimdall") words.insert(words.begin(), "heimdall");
        const int status = dispatch(words);
        flush_output();
        return status;
    } catch (const Stopped& stopped) {
        report("stopped before the end.", status_failed);
        // Dying by the signal is what tells a shell to leave its loop too.
        static_cast<void>(std::raise(stopped.signal));
        return status_failed;
    } catch (const hd::ConfigError& error) {
        return report(error.what(), status_bad_usage);
    } catch (const std::bad_alloc&) {
        return report("out of memory. `hodr plan` shows what a search needs.", status_failed);
    } catch (const std::exception& error) {
        return report(error.what(), status_failed);
    }
}
