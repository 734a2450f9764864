#pragma once

#include <chrono>
#include <deque>
#include <memory>

#include "pipeline/live/ingest/detail_limit.hpp"
#include "pipeline/live/ingest/ingest_folder.hpp"
#include "pipeline/search/totals.hpp"

namespace hd::ingest {

/// Cuts the records of an unbroken search into runs, at whole multiples of a length from the observation's start.
///
/// One run is open at a time. It takes every trigger at once, and claims all that has been read, so that it tells the
/// truth if the process is killed. It is closed at its joint once every candidate before that is final. The hits and
/// fits within a sweep of a joint go into both runs, so that each can be grouped again by itself.
class RunSplitter {
public:
    /// The first run begins at the extent's first sample, or at `earlier` if that is later.
    RunSplitter(IngestFolder& folder, std::shared_ptr<const Observation> observation, Extent extent,
                const ResumePoint& earlier, double run_s, double sweep_s);

    /// Gives the candidates their ids. It leaves the triggers and candidates in `records`, and may take the rest.
    void take(Records& records);
    /// Closes the last run, once the search has ended or failed.
    ResumePoint close();

    /// Of all the runs so far.
    [[nodiscard]] const Exposure& exposure() const { return total_; }

private:
    using Clock = std::chrono::steady_clock;

    [[nodiscard]] std::int64_t joint_after(std::int64_t sample) const {
        return (sample / run_samples_ + 1) * run_samples_;
    }
    [[nodiscard]] RunState state_of(std::int64_t first, const Exposure& exposure) const;
    [[nodiscard]] Exposure exposure_from(std::size_t run) const;
    void count_exposure(const Records& records);
    void share_out(Records records);
    void send(RunState state, bool last, std::optional<RunState> next = {});
    void rotate();

    IngestFolder& folder_;
    std::shared_ptr<const Observation> observation_;
    Extent extent_;
    std::int64_t run_samples_;
    double overlap_s_;
    double keep_from_s_;  ///< earlier hits and fits are in no run
    DetailLimit limit_;

    std::int64_t first_;              ///< of the open run
    std::int64_t read_, sent_;        ///< the ends of the data that were searched, and that the folder knows of
    std::deque<Exposure> exposures_;  ///< of the open run, and of the later ones that have been read into
    Exposure total_;
    double final_until_s_;
    std::int64_t last_id_;
    std::int64_t hits_ = 0;   ///< of the open run
    Records unsent_, later_;  ///< for the open run, and for those after it
    std::vector<MaskedRegion> open_masks_;
    Clock::time_point began_ = Clock::now();
};

}  // namespace hd::ingest
