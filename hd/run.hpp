#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hd/input.hpp"
#include "hd/search.hpp"
#include "hd/settings.hpp"

namespace hd {

/// Where a run's results go.
struct Destination {
    std::filesystem::path folder;
    bool overwrite = false;  ///< replace earlier results, once the new ones are complete
    bool report = true;      ///< write report.html
};

/// Candidates' ids, each in the one observation that has that folder of results, or that data file.
using NamedIds = std::vector<std::pair<std::string, std::int64_t>>;

/// Follows a run: it is given all that is written, as it is written. An exception that is not an hd::Error ends
/// the run, and leaves of the observation at hand only what its store has committed. Where several observations are
/// searched at once, it is given each when that is finished, and their mean progress meanwhile.
class Watcher : public Sink {
public:
    /// Observation `index` of `count`, from 0, is about to be searched. `header` is valid until the search ends.
    virtual void started(const Header& /*header*/, std::size_t /*index*/, std::size_t /*count*/) {}
    /// The observation's results are complete and in place.
    virtual void finished(const Summary& /*summary*/) {}
};

/// What became of one observation.
struct Outcome {
    std::string file;    ///< the first of its files
    std::string folder;  ///< of its results, within the destination; empty for the only observation of a run
    std::string error;   ///< why it could not be searched; empty if it was
};

/// How the settings ask for files to be read.
InputOptions input_options(const Settings& settings);

/// Searches files into folders of results, as docs/outputs.md describes them, keeping its plan and memory.
class Runner {
public:
    /// Throws ConfigError for a bad setting.
    explicit Runner(Settings settings);
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    ~Runner();

    /// A folder among `files` stands for the data files under it. Observations whose results are there are skipped.
    /// One observation goes to the destination itself, and its failure is thrown. Several go to a folder each; one
    /// that cannot be read is logged and the rest go on. OutputError ends the run, as does the last device's failure.
    std::vector<Outcome> run(std::span<const std::filesystem::path> files, const Destination& destination,
                             Watcher& watcher);

    /// Searches spectra that are in no file, such as those of a memory_source().
    void run(const Source& source, const Destination& destination, Watcher& watcher);

private:
    Settings settings_;
    std::unique_ptr<Searcher> searcher_;
};

}  // namespace hd
