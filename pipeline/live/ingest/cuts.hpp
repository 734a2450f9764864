#pragma once

#include <atomic>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <memory>

#include "pipeline/live/ingest/job_thread.hpp"
#include "pipeline/results/export/cut.hpp"

namespace hd::ingest {

/// Writes the cuts of all beams into one folder, from a thread of its own. A cut that finds the disk behind, full or
/// over its allowance is missed; the search goes on. Any thread may call it.
class Cuts {
public:
    struct Cut {
        std::string name;
        std::unique_ptr<Source> spectra;  ///< null if they are gone
        SampleRange range;
    };

    /// The folder is made when it is needed, and may come to hold `allowance` bytes.
    Cuts(std::filesystem::path folder, double allowance);

    [[nodiscard]] bool wanted() const { return allowance_ > 0; }
    /// Never waits.
    void add(Cut cut);
    /// Returns once all are written.
    void finish() { writer_.finish(); }

    [[nodiscard]] std::int64_t written() const { return written_; }
    [[nodiscard]] std::int64_t missed() const { return missed_; }

private:
    using Clock = std::chrono::steady_clock;

    void write(const Cut& cut);
    void miss(const std::string& name, std::string_view why);

    std::filesystem::path folder_;
    double allowance_;
    double used_ = HUGE_VAL;
    Clock::time_point next_count_;
    std::atomic<std::int64_t> written_ = 0, missed_ = 0;
    JobThread<Cut> writer_;
};

}  // namespace hd::ingest
