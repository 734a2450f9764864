#include "pipeline/output/batch.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "pipeline/input/text.hpp"
#include "pipeline/output/summary.hpp"
#include "pipeline/output/tables.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

// Each observation's stem, with -2, -3... where that is taken. Some file systems ignore letter case.
std::vector<Outcome> name_folders(std::span<const Job> jobs) {
    std::vector<Outcome> outcomes;
    std::set<std::string> stems;
    for (const Job& job : jobs) {
        std::string stem = job.stem;
        if (stem.empty() || stem.starts_with('.')) stem.insert(0, "_");
        stems.insert(input::lower_case(stem));
        outcomes.push_back({.file = job.file, .folder = stem, .error = {}});
    }
    std::map<std::string, int> uses;
    for (const std::string_view name : result_names) uses[std::string(name)] = 1;
    for (Outcome& outcome : outcomes) {
        const std::string stem = outcome.folder;
        int& use = uses[input::lower_case(stem)];
        if (++use == 1) continue;
        while (stems.contains(input::lower_case(fmt::format("{}-{}", stem, use)))) ++use;
        outcome.folder = fmt::format("{}-{}", stem, use);
    }
    return outcomes;
}

// Appends a table's rows, which are all but its first line.
void append_rows(const fs::path& table, TextFile& out) {
    std::ifstream in(table);
    std::string line;
    std::getline(in, line);
    const bool has_columns = line == candidate_columns();
    while (std::getline(in, line)) out.write(line + "\n");
    if (!has_columns || in.bad())
        throw OutputError(table.string() + " is missing or damaged. Search again with --overwrite.");
}

// Which observations an interrupted run has finished. Any other results in their way are refused, before anything
// is searched.
std::vector<bool> find_finished(std::span<const Job> jobs, const Destination& destination,
                                const std::vector<Outcome>& outcomes) {
    std::vector<bool> finished(jobs.size());
    for (std::size_t i = 0; i < jobs.size() && !destination.overwrite; ++i) {
        const fs::path own = destination.folder / outcomes[i].folder;
        finished[i] = jobs[i].is_in && has_results(own) && jobs[i].is_in(own);
        if (!finished[i]) check_free({.folder = own});
    }
    return finished;
}

void fail(Outcome& outcome, const Error& error) {
    outcome.error = error.what();
    const bool named = outcome.error.find(outcome.file) != std::string::npos;
    spdlog::error("{}{}", named ? "" : outcome.file + ": ", outcome.error);
}

}  // namespace

void check_destination(const Destination& destination) {
    if (destination.folder.empty()) throw ConfigError("The folder for the results has no name. Give it one.");
    check_free(destination);
}

std::vector<Outcome> run_jobs(std::span<const Job> jobs, const Destination& destination, Watcher& watcher) {
    if (jobs.size() == 1) {
        jobs.front().run({destination, watcher, 0, 1});
        return {{.file = jobs.front().file, .folder = {}, .error = {}}};
    }
    ResultFolder folder(destination);
    std::vector<Outcome> outcomes = name_folders(jobs);
    const std::vector<bool> finished = find_finished(jobs, destination, outcomes);
    TextFile all(folder.draft(candidates_name));
    all.write(candidate_columns() + "\n");
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        Outcome& outcome = outcomes[i];
        const fs::path own = destination.folder / outcome.folder;
        try {
            if (finished[i]) {
                spdlog::info("{}: keeping the results in {}.", outcome.file, own.string());
            } else {
                jobs[i].run({{.folder = own, .overwrite = destination.overwrite}, watcher, i, jobs.size()});
            }
            append_rows(own / candidates_name, all);
        } catch (const InputError& error) {
            fail(outcome, error);
        } catch (const ConfigError& error) {  // a setting that does not suit this file
            fail(outcome, error);
        }
    }
    if (std::ranges::none_of(outcomes, [](const Outcome& outcome) { return outcome.error.empty(); })) {
        throw InputError(fmt::format("None of the {} observations gave results.", outcomes.size()));
    }
    all.close();
    write_file(folder.draft(summary_name), batch_json(destination.folder, outcomes));
    folder.commit();
    return outcomes;
}

}  // namespace hd
