#include "pipeline/batch/survey/slurm.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using Item = Assignment::Item;

/// One word of the shell, whatever it holds.
std::string shell_word(std::string_view text) {
    const auto harmless = [](char c) {
        return input::is_letter(c) || input::is_digit(c) || std::string_view("/._-+:,=%").find(c) != std::string::npos;
    };
    if (!text.empty() && std::ranges::all_of(text, harmless)) return std::string(text);
    std::string word = "'";
    for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return word + "'";
}

std::string sbatch(std::vector<std::string> words, std::span<const std::string> more, const std::string& command) {
    words.insert(words.end(), more.begin(), more.end());
    std::string line = "sbatch --parsable --requeue --open-mode=append";
    for (const std::string& word : words) line += " " + shell_word(word);
    return line + " \\\n    --wrap=" + shell_word(command);
}

fs::path part_folder(const Assignment& assignment, const Item& item) {
    return assignment.cluster_folder() / parts_name / fmt::format("{}-{:.0f}s", item.observation, item.part->own_s);
}

fs::path failure_file(const Assignment& assignment, std::size_t observation) {
    return assignment.cluster_folder() / failures_name / std::to_string(observation);
}

bool is_searched(const Assignment& assignment, const Item& item) {
    const Settings settings = item.part->applied_to(assignment.settings);
    return difference(part_folder(assignment, item), {settings, assignment.observations[item.observation]}).empty();
}

/// Returns why it failed; empty if it did not.
std::string try_part(const Assignment& assignment, const Item& item, Watcher& watcher) try {
    if (is_searched(assignment, item)) return {};
    const Settings settings = item.part->applied_to(assignment.settings);
    search_part({settings, assignment.observations[item.observation]},
                {{part_folder(assignment, item), true, false}, watcher});
    return {};
} catch (const InputError& error) {
    return fmt::format("{} This was in its part from {:.0f} s.", error.what(), item.part->start);
} catch (const ConfigError& error) {
    return error.what();
}

/// Throws why an observation has no results.
[[noreturn]] void explain(const Assignment& assignment, std::size_t observation, const Item* missing) {
    std::ostringstream noted;
    if (noted << std::ifstream(failure_file(assignment, observation)).rdbuf()) throw InputError(noted.str());
    if (missing == nullptr) throw InputError("its results were removed after the submission. Submit again.");
    const fs::path log = assignment.cluster_folder() / fmt::format("task-{}.log", missing->task);
    throw InputError(
        fmt::format("task {} ended before it was searched; see {}. Submit again.", missing->task, log.string()));
}

}  // namespace

std::string slurm_script(const Assignment& assignment, const fs::path& program, const SbatchOptions& options) {
    const Settings& settings = assignment.settings;
    const fs::path cluster_folder = assignment.directory / assignment.cluster_folder();
    const std::string command = fmt::format("exec {} submit --plan {}", shell_word(program.string()),
                                            shell_word((cluster_folder / plan_name).string()));
    std::string script = fmt::format(R"sh(#!/bin/sh
set -e
mkdir -p {0}
cd {0}
if [ -s jobs ] && [ -n "$(squeue --noheader --jobs="$(cat jobs)" 2>/dev/null)" ]; then
    echo "Jobs $(cat jobs) are still at work on this folder. Wait for them, or end them with scancel." >&2
    exit 1
fi
rm -rf {1}{2}
mkdir {1}
cat >{3} <<'END'
{4}END
)sh",
                                     shell_word(cluster_folder.string()), failures_name,
                                     assignment.destination.overwrite ? " " + std::string(parts_name) : "", plan_name,
                                     to_text(assignment));
    const std::string merge =
        sbatch({"--job-name=hodr-merge", "--output=merge.log"}, options.merge, command + " --merge");
    if (assignment.items.empty())
        return script + fmt::format("merge=$({})\necho \"${{merge%%;*}}\" | tee jobs\n", merge);

    std::vector<std::string> words{"--job-name=hodr", fmt::format("--array=0-{}", assignment.tasks() - 1),
                                   "--output=task-%a.log"};
    if (settings.threads > 0) words.push_back(fmt::format("--cpus-per-task={}", settings.threads));
    const auto asks_for_gpus = [](const std::string& word) {
        return word.starts_with("--gres") || word.starts_with("--gpus") || word.starts_with("-G");
    };
    if (settings.device.starts_with("cuda") && std::ranges::none_of(options.search, asks_for_gpus))
        words.emplace_back("--gres=gpu:1");
    // On a federated cluster, sbatch prints the cluster's name after a semicolon.
    return script + fmt::format(R"sh(array=$({})
array=${{array%%;*}}
merge=$({} \
    --dependency="afterany:$array") || {{ scancel "$array"; exit 1; }}
echo "$array,${{merge%%;*}}" | tee jobs
)sh",
                                sbatch(words, options.search, command + " --task $SLURM_ARRAY_TASK_ID"), merge);
}

std::vector<Outcome> run_task(const Assignment& assignment, std::size_t task, fs::file_time_type begun,
                              Watcher& watcher) {
    auto searcher = std::make_unique<Searcher>(assignment.settings);
    auto pool = std::make_unique<SearchPool>(assignment.settings, *searcher, assignment.observations);
    Batch batch(pool->jobs(), assignment.destination, begun);
    std::vector<std::size_t> whole;
    std::vector<const Item*> parts;
    for (const Item& item : assignment.items) {
        if (item.task != task || batch.is_finished(item.observation)) continue;
        item.part ? parts.push_back(&item) : whole.push_back(item.observation);
    }
    batch.run(whole, pool->prepare_for(whole), watcher);
    // A part has settings of its own, and so needs a searcher of its own, with all the memory.
    pool.reset();
    searcher.reset();

    std::vector<Outcome> outcomes;
    const auto note = [&](std::size_t observation, Outcome outcome) {
        if (!outcome.error.empty()) write_file(failure_file(assignment, observation), outcome.error);
        outcomes.push_back(std::move(outcome));
    };
    for (const std::size_t observation : whole) note(observation, batch.outcomes()[observation]);
    for (const Item* item : parts) {
        Outcome outcome = batch.outcomes()[item->observation];
        outcome.error = try_part(assignment, *item, watcher);
        if (!outcome.error.empty()) spdlog::error("{}", outcome.error);
        note(item->observation, std::move(outcome));
    }
    return outcomes;
}

std::vector<Outcome> run_merge(const Assignment& assignment, fs::file_time_type begun, Watcher& watcher) {
    const auto join = [&](std::size_t observation, const Slot& slot) {
        std::vector<Part> parts;
        std::vector<fs::path> folders;
        for (const Item& item : std::ranges::equal_range(assignment.items, observation, {}, &Item::observation)) {
            if (!item.part || !is_searched(assignment, item)) explain(assignment, observation, &item);
            parts.push_back(*item.part);
            folders.push_back(part_folder(assignment, item));
        }
        if (parts.empty()) explain(assignment, observation, nullptr);
        stitch(parts, folders, {assignment.settings, assignment.observations[observation]}, slot);
        std::error_code ignored;
        for (const fs::path& folder : folders) fs::remove_all(folder, ignored);
    };
    const std::vector<Job> jobs = search_jobs(assignment.observations, assignment.settings, join);
    Batch batch(jobs, assignment.destination, begun);
    batch.complete({}, watcher);
    return batch.outcomes();
}

}  // namespace hd
