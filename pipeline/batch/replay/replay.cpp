#include "hd/replay.hpp"

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <map>
#include <optional>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/batch/replay/jobs.hpp"
#include "pipeline/batch/replay/rules.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "pipeline/results/tables/summary.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// That of finished results, or else of an unfinished search.
std::optional<fs::path> store_in(const fs::path& folder) {
    std::error_code unknown;
    for (const fs::path& path : {folder / store_name, folder / drafts_name / store_name}) {
        if (fs::is_regular_file(path, unknown)) return path;
    }
    return {};
}

std::vector<fs::path> stores_under(const fs::path& folder) {
    if (const auto own = store_in(folder)) return {*own};
    std::vector<fs::path> folders = batch_folders(folder).value_or(std::vector<fs::path>());
    if (folders.empty()) {
        std::error_code unknown;
        for (const auto& entry : fs::directory_iterator(folder, unknown)) folders.push_back(entry.path());
        std::ranges::sort(folders);
    }
    std::vector<fs::path> stores;
    for (const fs::path& inner : folders) {
        if (const auto store = store_in(inner)) stores.push_back(*store);
    }
    if (stores.empty()) {
        throw InputError(folder.string() + " holds no run.sqlite. Name a folder of hodr's results, or a file in it.");
    }
    return stores;
}

/// Writing results to a folder clears its drafts.
void check_not_a_draft(const fs::path& store, const fs::path& destination) {
    std::error_code unknown;
    const fs::path drafts = fs::canonical(store, unknown).parent_path();
    if (drafts.filename() != drafts_name) return;
    const fs::path folder = drafts.parent_path();
    if (fs::equivalent(folder, destination, unknown) || fs::equivalent(folder.parent_path(), destination, unknown)) {
        throw ConfigError(store.string() +
                          " is an unfinished search, which a replay into the same folder would clear. "
                          "Choose another folder.");
    }
}

/// The <base> of PRESTO's <base>_DM<dm>.singlepulse, which all an observation's tables share; empty for another name.
fs::path base_of_table(const fs::path& table) {
    const std::string stem = table.stem().string();
    const std::size_t mark = stem.rfind("_DM");
    const bool per_dm = table.extension() == ".singlepulse" && mark != std::string::npos &&
                        input::to_number(std::string_view(stem).substr(mark + 3));
    return per_dm ? table.parent_path() / stem.substr(0, mark) : fs::path();
}

/// Null if there are none; the replay then says why.
std::shared_ptr<const Settings> settings_for(const fs::path& path, const ReplayOptions& options) try {
    const Store store(path);
    return std::make_shared<const Settings>(replay_settings(path.string(), store.origin(), store.settings(), options));
} catch (const Error&) {
    return nullptr;
}

void check_band(const ReplayOptions& options) {
    const double low = options.freq_low_mhz;
    const double high = options.freq_high_mhz;
    if ((low == 0 && high == 0) || (low >= 1 && low < high && high <= 1e6)) return;
    throw ConfigError(fmt::format("The band is {} to {} MHz. Give two different edges from 1 to 1e6.", low, high));
}

}  // namespace

std::vector<fs::path> find_stores(const fs::path& run) {
    std::error_code unknown;
    const bool is_folder = fs::is_directory(run, unknown);
    if (!is_folder && !Store::recognises(run)) {
        throw InputError(run.string() + " is neither a folder of hodr's results nor a run.sqlite. Check the path.");
    }
    std::vector<fs::path> stores = is_folder ? stores_under(run) : std::vector{run};
    for (const fs::path& path : stores) const Store readable(path);
    return stores;
}

std::vector<Outcome> replay(std::span<const fs::path> inputs, const Destination& destination,
                            const ReplayOptions& options, Watcher& watcher) {
    if (inputs.empty()) throw ConfigError("There is nothing to replay. Name at least one run or table.");
    check_band(options);
    check_destination(destination);
    std::map<fs::path, std::vector<fs::path>> per_dm;
    for (const fs::path& input : inputs) per_dm[base_of_table(input)].push_back(input);

    std::vector<Job> jobs;
    const auto add_store = [&](const fs::path& store) {
        check_not_a_draft(store, destination.folder);
        jobs.push_back({store.string(),
                        stem_of_store(store),
                        [&options, store](const Slot& slot) { replay_store(store, options, slot); },
                        options.resume ? settings_for(store, options) : nullptr,
                        {store}});
    };
    const auto add_tables = [&](const std::vector<fs::path>& tables, const fs::path& stem) {
        std::ranges::move(table_jobs(tables, stem.string(), options), std::back_inserter(jobs));
    };
    for (const fs::path& input : inputs) {
        try {
            std::error_code unknown;
            const fs::path base = base_of_table(input);
            if (fs::is_directory(input, unknown)) {
                std::ranges::for_each(stores_under(input), add_store);
            } else if (Store::recognises(input)) {
                add_store(input);
            } else if (base.empty()) {
                add_tables({input}, input.stem());
            } else if (const auto tables = per_dm.extract(base)) {
                add_tables(tables.mapped(), base.filename());
            }
        } catch (const InputError&) {  // it fails in its turn, and the rest go on
            jobs.push_back({input.string(), input.stem().string(),
                            [error = std::current_exception()](const Slot&) { std::rethrow_exception(error); }});
        }
    }
    return run_jobs(jobs, destination, watcher);
}

}  // namespace hd
