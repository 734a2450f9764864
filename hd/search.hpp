#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hd/error.hpp"
#include "hd/records.hpp"
#include "hd/settings.hpp"
#include "hd/source.hpp"

namespace hd {

/// Receives a search's records, from one thread at a time. An exception ends the search.
/// Override take() for all of them, or else those of the four after it that are wanted.
class Sink {
public:
    Sink() = default;
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;
    virtual ~Sink() = default;

    /// Called once, before any records.
    virtual void begin(const Extent& extent) { extent_ = {extent.first_sample, extent.samples}; }
    /// Called after each block.
    virtual void take(const Records& records);

    /// Accepted and rejected candidates, in time order.
    virtual void candidate(const Candidate& /*candidate*/) {}
    /// Only for a stream: a provisional candidate, as soon as it has been measured and sifted by what has arrived so
    /// far. It has no id. It comes once, seconds before the candidate that gives its final values, or its withdrawal.
    virtual void alert(const Candidate& /*candidate*/) {}
    /// What the user or the cleaning left out of the search, roughly in time order.
    virtual void masked(std::span<const MaskedRegion> /*regions*/) {}
    /// Called after each block, with the spectra done so far and in all.
    virtual void progress(std::int64_t /*done*/, std::int64_t /*total*/) {}

private:
    Extent extent_;
};

/// The candidates of a search for sweeps that run the wrong way, which are all false.
struct Background {
    double seconds = 0;                   ///< searched; 0 if there was no such search
    std::vector<Candidate> candidates{};  ///< those that were accepted, without cut-outs
};

/// What a search covered and cost.
struct Summary {
    std::string device;
    double seconds_read = 0;      ///< the stretch that was asked for
    double seconds_searched = 0;  ///< less the times at which every channel was masked or missing
    double bandwidth_mhz = 0;     ///< the mean unmasked bandwidth during seconds_searched
    double masked_share = 0;      ///< of all samples of all channels read
    std::int64_t hits = 0;
    std::int64_t groups = 0;
    std::int64_t accepted = 0;
    std::int64_t rejected = 0;
    std::vector<float> bandpass;  ///< each channel's mean level in the data's own units, in file order; NaN if unknown
    double wall_s = 0;
    std::vector<std::pair<std::string, double>> stage_s;  ///< seconds spent in each stage
    Background background{};
};

/// Thrown after all the records of data in which every channel was masked throughout.
struct NothingSearched : InputError {
    using InputError::InputError;
};

/// What a search will cost and lose, known from the header alone.
struct Forecast {
    /// One time resolution of the search.
    struct Level {
        double sample_s = 0;
        double width_min_s = 0, width_max_s = 0;
        double dm_max = 0;            ///< over the full band; narrower pulses cannot occur above it
        std::int64_t dm_trials = 0;   ///< over the full band
        std::int64_t all_trials = 0;  ///< sub-bands included
    };
    /// One way to divide a stream's memory.
    struct Split {
        std::int64_t device_bytes = 0, host_bytes = 0;
        std::int64_t spectra_bytes = 0;  ///< that the source holds besides
    };
    std::vector<Level> levels;
    std::vector<Split> splits;  ///< for a stream, from the one that takes the most of the device to the least
    std::int64_t block_samples = 0;
    std::int64_t device_bytes = 0;  ///< working memory, on the GPU if one is used
    std::int64_t host_bytes = 0;    ///< buffers for reading
    double sums_per_sample = 0;     ///< additions for each sample of each channel
    double trigger_snr = 0;         ///< what a hit must reach to be measured
    double mean_loss = 0;           ///< share of the ideal S/N that the trigger loses; measuring wins it back
    double worst_loss = 0;
};

/// Searches observations one after another, keeping its plan and memory while their set-up stays the same.
class Searcher {
public:
    /// Throws ConfigError for a bad setting.
    explicit Searcher(Settings settings);
    Searcher(const Searcher&) = delete;
    Searcher& operator=(const Searcher&) = delete;
    ~Searcher();

    Summary search(const Source& source, Sink& sink);

    /// Is told of a stream's memory before that is taken, and may throw to refuse it.
    using MemoryCheck = std::function<void(const Source&, const Forecast::Split&)>;

    /// Reserves now what any stream will need of a GPU that was named, so that its search starts sooner. It matters
    /// where hundreds of beams begin at once. A stream that would take more than `share_bytes` of its device measures
    /// on the host, which costs time there but changes no result.
    void expect_stream(double share_bytes = HUGE_VAL, MemoryCheck check = {});

    /// Measures groups of the hits that an earlier search found in `extent` of the same data. The sink's records hold
    /// only the measurements. Returns the name of the device.
    std::string measure(const Source& source, const Extent& extent, const std::vector<Group>& groups, Sink& sink);

private:
    struct State;
    std::unique_ptr<State> state_;
};

Forecast forecast(const Header& header, const Packing& packing, const Settings& settings);

}  // namespace hd
