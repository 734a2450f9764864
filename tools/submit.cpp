#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdio>
#include <utility>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/batch/survey/slurm.hpp"
#include "tools/command.hpp"
#include "tools/display.hpp"

namespace hd::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t most_tasks = 1'000'000;

/// What the jobs run.
int work(const Arguments& arguments) {
    const fs::path plan = arguments.text("plan");
    const Assignment assignment = read_assignment(plan);
    const fs::file_time_type begun = fs::last_write_time(plan);
    const std::int64_t task = arguments.whole("task", -1);
    if (arguments.has("merge") ? arguments.has("task") : task < 0 || std::cmp_greater_equal(task, assignment.tasks())) {
        throw ConfigError(fmt::format("--plan needs either --merge, or a --task below {}.", assignment.tasks()));
    }
    fs::current_path(assignment.directory);
    return show_run(assignment.destination, [&](Watcher& watcher) {
        return task < 0 ? run_merge(assignment, begun, watcher) : run_task(assignment, task, begun, watcher);
    });
}

std::vector<std::string> sbatch_words(const Arguments& arguments, const std::string& job) {
    std::vector<std::string> words;
    for (const std::string& option : {std::string("sbatch"), "sbatch-" + job}) {
        for (const std::string& text : arguments.list(option)) {
            if (!input::trim(text).starts_with('-')) {
                throw ConfigError(
                    fmt::format("--{0} = '{1}' is no option of sbatch. Write it like --{0}=--time=60.", option, text));
            }
            for (const std::string_view word : input::words(text)) words.emplace_back(word);
        }
    }
    return words;
}

bool succeeds(const std::string& script) {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // the script may end early
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed, and the script quotes all that users give
    std::FILE* shell = ::popen("exec /bin/sh", "w");
    if (shell == nullptr) return false;
    const bool sent = std::fwrite(script.data(), 1, script.size(), shell) == script.size();
    return ::pclose(shell) == 0 && sent;
}

int submit(const Arguments& arguments) {
    if (arguments.has("plan") || arguments.has("task") || arguments.has("merge")) return work(arguments);
    const std::int64_t tasks = arguments.whole("tasks", 0);
    if (tasks < 0 || tasks > most_tasks) {
        throw ConfigError(fmt::format("--tasks = {} is out of range. Use 0 to {}.", tasks, most_tasks));
    }
    const SbatchOptions options{sbatch_words(arguments, "search"), sbatch_words(arguments, "merge")};
    const auto files = files_of(arguments);
    const Assignment assignment = assign(files, destination_of(arguments), arguments.settings(), tasks);
    const std::string script = slurm_script(assignment, fs::read_symlink("/proc/self/exe"), options);
    if (arguments.has("dry-run")) {
        fmt::print("{}", script);
        return status_done;
    }
    if (!succeeds(script)) throw Error("Nothing was submitted. --dry-run prints the script that failed.");
    spdlog::info("Submitted {} tasks and a merge, for {} observations. Their logs will be in {}.", assignment.tasks(),
                 assignment.observations.size(), assignment.cluster_folder().string());
    return status_done;
}

Command submit_command() {
    std::vector<Option> options = search_options();
    options.insert(
        options.end(),
        {{"tasks", "count", "the size of the job array (default: one for each 16 GiB of data, up to 100)"},
         {"sbatch", "options", "for both jobs, as in --sbatch='--account=frb --time=60' (may be repeated)", true},
         {"sbatch-search", "options", "the same, for the array alone", true},
         {"sbatch-merge", "options", "the same, for the merge alone", true},
         {"dry-run", "", "print the shell script that submits the jobs, and do nothing"},
         {"plan", "file", "within a job: the plan that the script wrote"},
         {"task", "number", "within a job: search this task's share of the plan"},
         {"merge", "", "within a job: merge what the tasks have searched"}});
    return {.name = "submit",
            .usage = "FILE|FOLDER... -o DIR [options]",
            .summary = "search on a Slurm cluster",
            .options = with_settings(std::move(options)),
            .run = submit};
}

const Listed submit_listed(90, submit_command);

}  // namespace
}  // namespace hd::cli
