#include "hd/run.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "hd/error.hpp"
#include "pipeline/input/text.hpp"
#include "pipeline/output/folder.hpp"
#include "pipeline/output/summary.hpp"
#include "pipeline/output/tables.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using Observations = std::vector<std::vector<fs::path>>;

// Hands everything to each of its sinks in turn.
class Fork final : public Sink {
public:
    Fork(std::initializer_list<Sink*> sinks) : sinks_(sinks) {}

    void candidate(const Candidate& candidate) override {
        for (Sink* sink : sinks_) sink->candidate(candidate);
    }
    void masked(std::span<const MaskedRegion> regions) override {
        for (Sink* sink : sinks_) sink->masked(regions);
    }
    void progress(std::int64_t done, std::int64_t total) override {
        for (Sink* sink : sinks_) sink->progress(done, total);
    }

private:
    std::vector<Sink*> sinks_;
};

// Each observation's stem, with -2, -3... where that is taken. Some file systems ignore letter case.
std::vector<Outcome> name_folders(const Observations& observations) {
    std::vector<Outcome> outcomes;
    std::set<std::string> stems;
    for (const auto& files : observations) {
        std::string stem = files.front().stem().string();
        if (stem.empty() || stem.starts_with('.')) stem.insert(0, "_");
        stems.insert(input::lower_case(stem));
        outcomes.push_back({.file = files.front().string(), .folder = stem, .error = {}});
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

void write_summary(const ResultFolder& folder, const std::string& text) {
    TextFile file(folder.draft(summary_name));
    file.write(text);
    file.close();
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

// One call of Runner::run.
struct Run {
    const Settings& settings;
    Searcher& searcher;
    Watcher& watcher;
    Observations observations;

    void search(std::size_t index, const Destination& destination) {
        const auto source = open_observation(observations[index], input_options(settings));
        ResultFolder folder(destination);
        Tables tables(folder, source->header());
        Fork sinks{&tables, &watcher};
        watcher.started(source->header(), index, observations.size());
        const Summary summary = searcher.search(*source, sinks);
        tables.close();
        write_summary(folder, summary_json({settings, observations[index]}, source->header(), summary));
        folder.commit();
        watcher.finished(summary);
    }

    // Which observations an interrupted run has finished. Any other results in their way are refused, before
    // anything is searched.
    [[nodiscard]] std::vector<bool> find_finished(const Destination& destination,
                                                  const std::vector<Outcome>& outcomes) const {
        std::vector<bool> finished(outcomes.size());
        for (std::size_t i = 0; i < outcomes.size() && !destination.overwrite; ++i) {
            const fs::path own = destination.folder / outcomes[i].folder;
            finished[i] = has_results(own) && made_from(own, {settings, observations[i]});
            if (!finished[i]) check_free({.folder = own});
        }
        return finished;
    }

    std::vector<Outcome> search_all(const Destination& destination) {
        ResultFolder folder(destination);
        std::vector<Outcome> outcomes = name_folders(observations);
        const std::vector<bool> finished = find_finished(destination, outcomes);
        TextFile all(folder.draft(candidates_name));
        all.write(candidate_columns() + "\n");
        for (std::size_t i = 0; i < outcomes.size(); ++i) {
            Outcome& outcome = outcomes[i];
            const fs::path own = destination.folder / outcome.folder;
            try {
                if (finished[i]) {
                    spdlog::info("{}: keeping the results in {}.", outcome.file, own.string());
                } else {
                    search(i, {.folder = own, .overwrite = destination.overwrite});
                }
                append_rows(own / candidates_name, all);
            } catch (const InputError& error) {
                fail(outcome, error);
            } catch (const ConfigError& error) {  // a setting that does not suit this file
                fail(outcome, error);
            }
        }
        if (std::ranges::none_of(outcomes, [](const Outcome& outcome) { return outcome.error.empty(); })) {
            throw InputError(fmt::format("None of the {} observations could be searched.", outcomes.size()));
        }
        all.close();
        write_summary(folder, batch_json(settings, destination.folder, outcomes));
        folder.commit();
        return outcomes;
    }

    static void fail(Outcome& outcome, const Error& error) {
        outcome.error = error.what();
        const bool named = outcome.error.find(outcome.file) != std::string::npos;
        spdlog::error("{}{}", named ? "" : outcome.file + ": ", outcome.error);
    }
};

}  // namespace

InputOptions input_options(const Settings& settings) {
    InputOptions options;
    if (settings.signedness != "auto") options.signed_samples = settings.signedness == "signed";
    if (settings.bit_order != "auto") options.high_bits_first = settings.bit_order == "high";
    if (settings.intensity != "auto") options.summed_products = settings.intensity == "sum" ? 2 : 1;
    return options;
}

Runner::Runner(Settings settings) : settings_(std::move(settings)), searcher_(settings_) {}

std::vector<Outcome> Runner::run(std::span<const fs::path> files, const Destination& destination, Watcher& watcher) {
    if (files.empty()) throw ConfigError("There is nothing to search. Name at least one file.");
    if (destination.folder.empty()) throw ConfigError("The folder for the results has no name. Give it one.");
    check_free(destination);
    Run run{
        .settings = settings_, .searcher = searcher_, .watcher = watcher, .observations = group_observations(files)};
    if (run.observations.size() > 1) return run.search_all(destination);
    run.search(0, destination);
    return {{.file = run.observations.front().front().string(), .folder = {}, .error = {}}};
}

}  // namespace hd
