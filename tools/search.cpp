#include "tools/command.hpp"
#include "tools/display.hpp"

namespace hd::cli {
namespace {

int search(const Arguments& arguments) {
    const auto files = files_of(arguments);
    const Destination destination = destination_of(arguments);
    Runner runner(arguments.settings());
    return show_run(destination, [&](Watcher& watcher) { return runner.run(files, destination, watcher); });
}

Command search_command() {
    return {.name = "search",
            .usage = "FILE|FOLDER... -o DIR [options]",
            .summary = "search files for pulses",
            .options = with_settings(search_options()),
            .run = search};
}

const Listed search_listed(10, search_command);

}  // namespace
}  // namespace hd::cli
