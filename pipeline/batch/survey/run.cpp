#include "hd/run.hpp"

#include "hd/error.hpp"
#include "pipeline/batch/survey/crew.hpp"
#include "pipeline/batch/survey/inputs.hpp"
#include "pipeline/results/sources/catalogue.hpp"

namespace hd {

InputOptions input_options(const Settings& settings) {
    InputOptions options;
    if (settings.signedness != "auto") options.signed_samples = settings.signedness == "signed";
    if (settings.bit_order != "auto") options.high_bits_first = settings.bit_order == "high";
    if (settings.intensity != "auto") options.summed_products = settings.intensity == "sum" ? 2 : 1;
    return options;
}

Runner::Runner(Settings settings) : settings_(std::move(settings)), machine_(std::make_unique<Machine>(settings_)) {}

Runner::~Runner() = default;

std::vector<Outcome> Runner::run(std::span<const std::filesystem::path> files, const Destination& destination,
                                 Watcher& watcher) {
    if (files.empty()) throw ConfigError("There is nothing to search. Name at least one file.");
    check_named(destination);
    load_catalogue(settings_.catalogue);
    const auto observations = group_observations(find_data(files, destination.folder));
    Crew crew(settings_, *machine_, observations);
    return run_jobs(crew.jobs(), destination, watcher, [&](auto which) { return crew.hire(which); });
}

void Runner::run(const Source& source, const Destination& destination, Watcher& watcher) {
    check_destination(destination);
    search_into({destination, watcher, 0, 1}, *machine_, source, {settings_, {}});
}

}  // namespace hd
