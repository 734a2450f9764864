#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hd/search.hpp"
#include "pipeline/search/journal.hpp"

namespace hd {

/// Does `work` with no more threads than the settings allow.
void with_threads(const Settings& settings, const std::function<void()>& work);

/// The most spectra of a stream that a search needs at once: between what it has released and what it awaits.
std::int64_t stream_window(const Header& header, const Settings& settings);

/// The workings of a Searcher: a device, a plan and an engine, kept from one observation to the next.
class Machine {
public:
    /// Throws ConfigError for a bad setting.
    explicit Machine(Settings settings);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    ~Machine();

    /// `journal` may be null.
    Summary search(const Source& source, Sink& sink, Journal* journal);

    /// Measures groups of the hits that an earlier search found in `extent` of the same data.
    /// Returns the name of the device.
    std::string measure(const Source& source, const Extent& extent, std::vector<Group> groups, const Measured& take);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace hd
