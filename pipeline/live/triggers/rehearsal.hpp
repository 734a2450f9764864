#pragma once

#include <functional>
#include <vector>

#include "hd/run.hpp"
#include "pipeline/live/triggers/dispatcher.hpp"

namespace hd {

/// Keeps the accepted candidates of a replay, to send them as triggers afterwards. It passes all on to `next`.
class Rehearsal final : public Watcher {
public:
    explicit Rehearsal(Watcher& next) : next_(next) {}

    void started(const Header& header, std::size_t index, std::size_t count) override;
    void candidate(const Candidate& candidate) override;
    void masked(std::span<const MaskedRegion> regions) override { next_.masked(regions); }
    void progress(std::int64_t done, std::int64_t total) override { next_.progress(done, total); }
    void finished(const Summary& summary) override;

    /// Sends each candidate when its sweep ends, on a clock that runs `speed` times as fast as the data's; that may
    /// be infinite. Observations that overlap, as beams do, go together, and the pauses between others are left out.
    /// `poll` is called many times a second, and may throw to stop it.
    void send(Dispatcher& dispatcher, double speed, const std::function<void()>& poll);

    struct Observation {
        Header header;
        double seconds = 0;
        std::vector<Candidate> candidates;
    };

private:
    Watcher& next_;
    Observation current_;
    std::vector<Observation> finished_;
};

}  // namespace hd
