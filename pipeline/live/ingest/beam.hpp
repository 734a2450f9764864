#pragma once

#include <chrono>
#include <mutex>
#include <stop_token>

#include "pipeline/input/streams/stream_buffer.hpp"
#include "pipeline/live/ingest/cuts.hpp"
#include "pipeline/live/ingest/ingest_folder.hpp"
#include "pipeline/live/ingest/options.hpp"
#include "pipeline/live/ingest/resources.hpp"

namespace hd::ingest {

/// How one source is doing. The totals are since the start of the process, and seconds are those of the data.
struct Status {
    std::string source;
    int beam = 0;
    bool observing = false;
    std::string trouble;  ///< empty if it is healthy
    std::int64_t observations = 0, failures = 0;
    std::int64_t alerts = 0, accepted = 0, rejected = 0;
    double searched_s = 0, masked_s = 0, dropped_s = 0, failed_s = 0;
    double lag_s = 0;  ///< received and not yet searched
    double age_s = 0;  ///< by the clock, of the latest spectrum searched
    /// These two are of the last few seconds.
    double real_time_factor = 0, masked_share = 0;
};

/// What all the beams share.
struct Services {
    IngestFolder& folder;
    Dispatcher& dispatcher;
    Cuts& cuts;
    const HostBudget& memory;
};

/// Searches one source, one observation after another.
class Beam {
public:
    /// `source` counts from 1 in options.sources, which must outlive this. Throws as open_bytes() does.
    Beam(const Options& options, int source);

    /// Returns when the source ends, or soon after `stop`, with all that was received searched. An observation that
    /// cannot be read or searched is reported and skipped. What it throws, it cannot go on from.
    void run(Searcher& searcher, const Services& services, const std::stop_token& stop);

    /// Any thread may ask.
    [[nodiscard]] Status status() const;

private:
    class Search;
    using Clock = std::chrono::steady_clock;

    void observe(Searcher& searcher, const Services& services, const stream::StreamHeader& arrival,
                 const std::stop_token& stop);
    void note_joint(const std::string& header_checksum, std::int64_t sample);
    void fail(const std::string& why);

    const Options& options_;
    int source_;
    stream::ObservationReader reader_;
    IngestFolder* folder_ = nullptr;  ///< while it runs
    std::string fingerprint_;         ///< of the latest observation
    bool resuming_ = true;            ///< no observation has come that an earlier process did not see

    mutable std::mutex mutex_;  ///< guards all that follows
    Status status_;
    const stream::StreamBuffer* buffer_ = nullptr;  ///< while it is searched
    std::int64_t done_ = 0;                         ///< of its spectra
    std::string failure_;                           ///< of the latest observation
    Clock::time_point dropped_at_ = Clock::time_point::min();
};

}  // namespace hd::ingest
