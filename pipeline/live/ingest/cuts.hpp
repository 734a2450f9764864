#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "pipeline/live/ingest/job_thread.hpp"
#include "pipeline/live/ingest/observation.hpp"
#include "pipeline/results/export/cut.hpp"

namespace hd::ingest {

/// The bytes that this process may still write on the disk of `folder`; infinite if that is not known.
double free_bytes(const std::filesystem::path& folder);

/// Writes the cuts of all beams into one folder, from threads of its own. A cut that finds the disk behind or the room
/// used up is missed; the search goes on. In the folder and in the queue, some room is kept for pulses unlike the
/// others there. Any thread may call it.
class Cuts {
public:
    struct Pulse {
        int source = 0;
        double dm = 0;
        float dm_error = 0, snr = 0;

        bool operator==(const Pulse&) const = default;
    };
    struct Cut {
        std::string name;
        Pulse pulse;
        std::unique_ptr<Source> spectra;  ///< null if they are gone
        SampleRange range;
    };

    /// The folder is made when it is needed. It may come to hold `allowance` bytes, while the disk has `least_free`.
    /// Cuts of `most_queued` bytes may wait in memory.
    Cuts(std::filesystem::path folder, double allowance, double least_free, double most_queued = 2.0 * (1 << 30));

    static std::string name_of(const Observation& observation, const Candidate& pulse);

    [[nodiscard]] bool wanted() const { return allowance_ > 0; }
    /// If it `may_wait`, it does so for a disk that is behind.
    void add(Cut cut, bool may_wait);
    /// Returns once all are written.
    void finish() { writer_.finish(); }
    /// Has the folder counted again soon, if it was nearly full.
    void look_again();

    [[nodiscard]] std::int64_t written() const { return written_; }
    [[nodiscard]] std::int64_t missed() const { return missed_; }
    /// A faint burst would get no cut.
    [[nodiscard]] bool nearly_full() const { return nearly_full_; }

private:
    using Clock = std::chrono::steady_clock;

    void count_folder_if_due();
    void write_all(std::span<Cut> cuts);
    void write_together(std::span<Cut> cuts);
    /// Counts the cut as if it were in the folder, or else as missed.
    bool take_room(const Cut& cut);
    /// Returns the bytes of its file, which are 0 if it failed. Several may run at once.
    double write(const Cut& cut, Flush flush);
    void miss(const std::string& name, std::string_view why);

    std::filesystem::path folder_;
    double allowance_, least_free_, most_queued_;

    std::mutex mutex_;  ///< guards the next three
    std::condition_variable dequeued_;
    std::deque<Pulse> queued_;
    double queued_bytes_ = 0;

    double used_ = 0;
    std::vector<Pulse> pulses_;  ///< of the cuts in the folder; those of an earlier process have no S/N
    std::int64_t repeats_ = 0;   ///< cuts that were left out to keep room
    Clock::time_point next_count_;
    std::atomic<std::int64_t> written_ = 0, missed_ = 0;
    std::atomic<bool> nearly_full_ = false;
    JobThread<Cut> writer_;
};

}  // namespace hd::ingest
