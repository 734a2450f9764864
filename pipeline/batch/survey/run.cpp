#include "hd/run.hpp"

#include "hd/error.hpp"
#include "pipeline/batch/survey/search_pool.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/sources/catalogue.hpp"

namespace hd {

Runner::Runner(Settings settings) : settings_(std::move(settings)), searcher_(std::make_unique<Searcher>(settings_)) {}

Runner::~Runner() = default;

std::vector<Outcome> Runner::run(std::span<const std::filesystem::path> files, const Destination& destination,
                                 Watcher& watcher) {
    if (files.empty()) throw ConfigError("There is nothing to search. Name at least one file.");
    check_named(destination);
    load_catalogue(settings_.catalogue);
    const auto observations = group_observations(find_data(files, destination.folder), input_options(settings_));
    SearchPool pool(settings_, *searcher_, observations);
    return run_jobs(pool.jobs(), destination, watcher, [&](auto which) { return pool.prepare_for(which); });
}

void Runner::run(const Source& source, const Destination& destination, Watcher& watcher) {
    check_destination(destination);
    search_into({destination, watcher, 0, 1}, *searcher_, source, {settings_, {}});
}

}  // namespace hd
