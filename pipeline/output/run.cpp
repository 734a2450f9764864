#include "hd/run.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/output/results.hpp"
#include "pipeline/search/searcher.hpp"
#include "pipeline/store/recorder.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

void search(Machine& machine, const Source& source, const Provenance& provenance, const Slot& slot) {
    Origin origin{.header = source.header(), .files = {}, .searched = provenance.settings};
    std::ranges::transform(provenance.files, std::back_inserter(origin.files), DataFile::at);
    Results results(slot, source.header(), provenance);
    const fs::path draft = results.folder().draft(store_name);
    Recorder recorder(draft, std::move(origin));
    results.folder().show_store();
    try {
        results.conclude(machine.search(source, results, &recorder));
    } catch (...) {
        if (recorder.abandon()) {
            results.folder().keep_store();
            spdlog::warn("What was searched so far is in {}, which `hodr replay` reads.", draft.string());
        }
        throw;
    }
    results.commit(recorder.finish(), true);
}

}  // namespace

InputOptions input_options(const Settings& settings) {
    InputOptions options;
    if (settings.signedness != "auto") options.signed_samples = settings.signedness == "signed";
    if (settings.bit_order != "auto") options.high_bits_first = settings.bit_order == "high";
    if (settings.intensity != "auto") options.summed_products = settings.intensity == "sum" ? 2 : 1;
    return options;
}

Runner::Runner(Settings settings) : settings_(std::move(settings)), machine_(std::make_unique<Machine>(settings_)) {}

Runner::~Runner() = default;

std::vector<Outcome> Runner::run(std::span<const fs::path> files, const Destination& destination, Watcher& watcher) {
    if (files.empty()) throw ConfigError("There is nothing to search. Name at least one file.");
    check_destination(destination);
    const auto observations = group_observations(files);
    std::vector<Job> jobs;
    for (const auto& parts : observations) {
        const Provenance provenance{settings_, parts};
        const auto work = [this, provenance](const Slot& slot) {
            search(*machine_, *open_observation(provenance.files, input_options(settings_)), provenance, slot);
        };
        jobs.push_back({parts.front().string(), parts.front().stem().string(), work,
                        [provenance](const fs::path& folder) { return made_from(folder, provenance); }});
    }
    return run_jobs(jobs, destination, watcher);
}

void Runner::run(const Source& source, const Destination& destination, Watcher& watcher) {
    check_destination(destination);
    search(*machine_, source, {settings_, {}}, {destination, watcher, 0, 1});
}

}  // namespace hd
