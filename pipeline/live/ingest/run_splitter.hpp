#pragma once

#include <chrono>
#include <deque>
#include <memory>

#include "pipeline/live/ingest/ingest_folder.hpp"
#include "pipeline/search/totals.hpp"

namespace hd::ingest {

/// Cuts the records of an unbroken search into parts, at whole multiples of a length from the observation's start.
///
/// A pulse's hits, its measurement and its candidate come seconds apart. All are held back until everything about
/// their time is final, so that they land in one part, and a store that is cut off holds a whole stretch of the search.
class RunSplitter final : public Sink {
public:
    struct Totals {
        double searched_s = 0, masked_s = 0;
    };

    /// The search begins at sample `first`. What lies before `earlier` is discarded.
    RunSplitter(IngestFolder& folder, std::shared_ptr<const Observation> observation, std::int64_t first,
                ResumePoint earlier, double part_s);

    void begin(const Extent& extent) override;
    void take(const Records& records) override;
    /// Closes the last part, once the search has ended or failed.
    ResumePoint close();

    [[nodiscard]] const Summary& so_far() const { return search_->summary(); }
    [[nodiscard]] bool begun() const { return begun_; }
    /// Of all that the folder has been given.
    [[nodiscard]] Totals totals() const { return totals_; }

private:
    using Clock = std::chrono::steady_clock;
    /// Sums over the samples of the search up to one.
    struct Tally {
        std::int64_t sample = 0;
        double searched_s = 0;
        double mhz_s = 0;  ///< bandwidth times time searched
    };
    struct Held {
        Measurement measurement;
        bool stored = false;  ///< in the present part
    };

    [[nodiscard]] Tally tally_at(std::int64_t sample) const;
    Records take_before(std::int64_t sample, double time_s, bool closing);
    void settle(std::int64_t sample, bool closing, double time_s);
    void rotate_before(std::int64_t sample);
    [[nodiscard]] Summary summary() const;

    IngestFolder& folder_;
    std::shared_ptr<const Observation> observation_;
    std::int64_t part_samples_;
    double discard_before_s_;
    std::int64_t last_id_;
    bool begun_ = false, ended_ = false;
    Extent extent_;

    Records held_;
    std::vector<Held> measurements_;
    std::deque<Tally> tallies_;  ///< after each step of the search, from the last that is not after settled_
    Tally part_start_, settled_;
    bool counting_ = false;  ///< the search has come to the first part
    std::int64_t part_hits_ = 0;
    Clock::time_point part_began_ = Clock::now();
    std::optional<hd::Totals> search_;
    Totals totals_;
};

}  // namespace hd::ingest
