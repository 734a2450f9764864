#include "tools/command.hpp"
#include "tools/display.hpp"
#include "tools/ranking.hpp"

namespace hd::cli {
namespace {

int search(const Arguments& arguments) {
    const auto files = files_of(arguments);
    const Destination destination = destination_of(arguments);
    Runner runner(arguments.settings());
    return show_run(
        destination, [&](Watcher& watcher) { return runner.run(files, destination, watcher); },
        arguments.has("hide-known"));
}

Command search_command() {
    std::vector<Option> options = search_options();
    options.push_back(hide_known_option(" from the table that is printed"));
    return {.name = "search",
            .usage = "FILE|FOLDER... -o DIR [options]",
            .summary = "search files for pulses",
            .options = with_settings(std::move(options)),
            .run = search};
}

const Listed search_listed(10, search_command);

}  // namespace
}  // namespace hd::cli
