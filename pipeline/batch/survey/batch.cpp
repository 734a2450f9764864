#include "pipeline/batch/survey/batch.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/batch/survey/merge.hpp"
#include "pipeline/batch/survey/parallel.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "pipeline/results/tables/summary.hpp"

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
    uses[std::string(cluster_name)] = 1;
    for (Outcome& outcome : outcomes) {
        const std::string stem = outcome.folder;
        int& use = uses[input::lower_case(stem)];
        if (++use == 1) continue;
        while (stems.contains(input::lower_case(fmt::format("{}-{}", stem, use)))) ++use;
        outcome.folder = fmt::format("{}-{}", stem, use);
    }
    return outcomes;
}

void refuse_if(const fs::path& folder, const std::string& difference) {
    if (difference.empty()) return;
    throw OutputError(
        fmt::format("{} already holds results {}. Choose another folder, or replace them with --overwrite.",
                    folder.string(), difference));
}

// Whether the destination holds results that are only a part of the job's, as when an observation has gained a file.
bool holds_part(const fs::path& folder, const Job& job) {
    return job.settings && loss_by_replacing(folder, {*job.settings, job.files}).empty();
}

// Whether the destination holds the results that the job would make. Any that it would lose are refused.
bool holds(const Destination& destination, const Job& job, fs::file_time_type begun) {
    const fs::path& folder = destination.folder;
    if (!job.settings) check_free(destination);
    if (!job.settings || !has_results(folder)) return false;
    std::error_code unknown;
    if (destination.overwrite && fs::last_write_time(folder / summary_name, unknown) <= begun) return false;
    const std::string why_not = difference(folder, {*job.settings, job.files});
    if (!why_not.empty() && !destination.overwrite && !holds_part(folder, job)) refuse_if(folder, why_not);
    return why_not.empty();
}

// Gives `to` the files of the results in `from`, which stay as they are.
void copy_results(const fs::path& from, const fs::path& to) {
    ResultFolder copy({.folder = to});
    for (const std::string_view name : result_names) {
        std::error_code error;
        if (!fs::exists(from / name, error)) continue;
        fs::create_hard_link(from / name, copy.draft(name), error);
        if (error) fs::copy_file(from / name, copy.draft(name), error);
        if (error) cannot_write(copy.draft(name), error.value());
    }
    copy.commit();
}

}  // namespace

Batch::Batch(std::span<const Job> jobs, Destination destination, fs::file_time_type begun)
    : jobs_(jobs), destination_(std::move(destination)), begun_(begun), outcomes_(name_folders(jobs)) {}

fs::path Batch::folder(std::size_t job) const { return destination_.folder / outcomes_[job].folder; }

bool Batch::is_finished(std::size_t job) const {
    return holds({.folder = folder(job), .overwrite = destination_.overwrite}, jobs_[job], begun_);
}

std::vector<std::size_t> Batch::unfinished() const {
    std::vector<std::size_t> which;
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
        if (!is_finished(job)) which.push_back(job);
    }
    // A report above some finished observations was only a look at the run so far.
    std::vector<std::string_view> names(result_names.begin(), result_names.end());
    if (which.size() < jobs_.size()) std::erase(names, report_name);
    const auto known = std::ranges::find_if(jobs_, [](const Job& job) { return job.settings != nullptr; });
    if (known == jobs_.end()) {
        check_free(destination_);
    } else if (!destination_.overwrite && has_results(destination_.folder, names)) {
        std::vector<fs::path> files;
        for (const Job& job : jobs_) files.insert(files.end(), job.files.begin(), job.files.end());
        refuse_if(destination_.folder, loss_by_replacing(destination_.folder, {*known->settings, files}));
    }
    return which;
}

void Batch::run_one(std::size_t job, const Slot& slot) {
    try {
        jobs_[job].run(slot);
    } catch (const InputError& error) {
        record_failure(outcomes_[job], error);
    } catch (const ConfigError& error) {  // a setting that does not suit this file
        record_failure(outcomes_[job], error);
    } catch (const MemoryError& error) {
        record_failure(outcomes_[job], error);
    } catch (const std::bad_alloc&) {
        record_failure(outcomes_[job], MemoryError("out of memory. `hodr plan` shows what its search needs."));
    }
}

void Batch::run(std::span<const std::size_t> which, std::size_t workers, Watcher& watcher) {
    run_in_parallel(which.size(), workers, watcher, [&](std::size_t index, std::size_t worker, Watcher& own) {
        const std::size_t next = index + workers;
        std::future<void> reading;
        if (next < which.size() && !jobs_[which[next]].files.empty())
            reading = std::async(std::launch::async, read_ahead, jobs_[which[next]].files.front());
        const fs::path place = folder(which[index]);
        const Destination destination{place, destination_.overwrite || holds_part(place, jobs_[which[index]]), false};
        run_one(which[index], {destination, own, index, which.size(), worker});
    });
}

void Batch::adopt_single_results() const {
    const fs::path& top = destination_.folder;
    if (std::error_code unknown; destination_.overwrite || !fs::exists(top / store_name, unknown)) return;
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
        const Job& job = jobs_[i];
        if (job.settings && difference(top, {*job.settings, job.files}).empty() && !has_results(folder(i)))
            return copy_results(top, folder(i));
    }
}

void Batch::complete(const PrepareWorkers& prepare, Watcher& watcher) {
    // The lock comes first, so that what unfinished() finds stays true.
    ResultFolder top({.folder = destination_.folder, .overwrite = true});
    adopt_single_results();
    const std::vector<std::size_t> which = unfinished();
    if (which.size() < jobs_.size()) {
        spdlog::info("{} of the {} observations are searched already. Their rows are kept, and not shown here.",
                     jobs_.size() - which.size(), jobs_.size());
    }
    run(which, prepare ? prepare(which) : 1, watcher);
    if (std::ranges::none_of(outcomes_, [](const Outcome& outcome) { return outcome.error.empty(); })) {
        throw InputError(fmt::format("None of the {} observations gave results.", outcomes_.size()));
    }
    merge(destination_, outcomes_, top);
    top.commit();
}

std::vector<Outcome> run_jobs(std::span<const Job> jobs, const Destination& destination, Watcher& watcher,
                              const PrepareWorkers& prepare) {
    if (jobs.size() > 1) {
        Batch batch(jobs, destination);
        batch.complete(prepare, watcher);
        return batch.outcomes();
    }
    const Job& job = jobs.front();
    if (holds(destination, job, fs::file_time_type::max())) {
        spdlog::info("{} is searched already, and its results are kept. --overwrite searches it again.", job.file);
    } else {
        const bool overwrite = destination.overwrite || holds_part(destination.folder, job);
        job.run({{destination.folder, overwrite, destination.report}, watcher, 0, 1});
    }
    return {{.file = job.file, .folder = {}, .error = {}}};
}

}  // namespace hd
