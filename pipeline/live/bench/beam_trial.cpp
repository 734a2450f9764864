#include "pipeline/live/bench/beam_trial.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "hd/search.hpp"
#include "pipeline/live/ingest/resources.hpp"

namespace hd::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The best boxcar of a pulse that is 20 ms wide at half its height.
constexpr double narrow_s = 0.024;
constexpr double learning_s = 3;

/// The telescope's clock, which starts when every beam is ready, and what is noted against it.
class Telescope {
public:
    Telescope(int beams, double seconds) : unready_(beams), seconds_(seconds) {}

    /// Waits until `time` s of data have come. False if the trial has failed.
    bool wait_for(double time) {
        thread_local const Telescope* ready_for = nullptr;
        std::unique_lock lock(mutex_);
        if (std::exchange(ready_for, this) != this && --unready_ == 0) {
            start_ = Clock::now();
            change_.notify_all();
        }
        change_.wait(lock, [&] { return unready_ <= 0 || failure_; });
        if (failure_) return false;
        if (time > seconds_ / 2 && time < seconds_) result_.most_behind = std::max(result_.most_behind, now() - time);
        lock.unlock();
        std::this_thread::sleep_until(start_ + Seconds(time));
        return true;
    }

    /// The seconds of data that have come.
    double elapsed_s() {
        const std::scoped_lock lock(mutex_);
        return unready_ > 0 ? 0 : std::min(now(), seconds_);
    }

    void note_alert(double sweep_end) {
        const std::scoped_lock lock(mutex_);
        result_.latencies.push_back(now() - sweep_end);
    }

    void fail() {
        const std::scoped_lock lock(mutex_);
        if (!failure_) failure_ = std::current_exception();
        change_.notify_all();
    }

    BeamTrial result() {
        if (failure_) std::rethrow_exception(failure_);
        std::ranges::sort(result_.latencies);
        return result_;
    }

private:
    [[nodiscard]] double now() const { return Seconds(Clock::now() - start_).count(); }

    std::mutex mutex_;  ///< guards all that follows
    std::condition_variable change_;
    int unready_;
    double seconds_;
    Clock::time_point start_;
    std::exception_ptr failure_;
    BeamTrial result_;
};

class Beam final : public Source, public Sink {
public:
    Beam(const Loop& loop, std::int64_t skip, double seconds, Telescope& telescope)
        : loop_(loop), header_(loop.header()), skip_(skip), seconds_(seconds), telescope_(telescope) {
        header_.samples = endless;
    }

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return loop_.packing(); }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        loop_.read(skip_ + first, count, out);
    }
    void read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                       std::byte* out) const override {
        loop_.read_channels(skip_ + first, count, first_channel, channels, out);
    }
    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        loop_.read_scales(skip_ / packing().row_samples + row, scale, offset);
    }
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override {
        samples = std::min(samples, static_cast<std::int64_t>(seconds_ / header_.tsamp));
        return telescope_.wait_for(std::min(static_cast<double>(samples + 1) * header_.tsamp, seconds_)) ? samples : 0;
    }
    [[nodiscard]] std::int64_t available() const override {
        return static_cast<std::int64_t>(telescope_.elapsed_s() / header_.tsamp);
    }

    /// Pulses that either end of the data cuts are left out, and so are those that wait for the noise to be learnt.
    void alert(const Candidate& pulse) override {
        const auto [low, high] = std::ranges::minmax(header_.freq_mhz);
        const double sweep_end = pulse.time_s + pulse.dm * delay_per_dm(low, high);
        if (pulse.width_s <= narrow_s && pulse.time_s > 0 && sweep_end > learning_s && sweep_end < seconds_ - 1)
            telescope_.note_alert(sweep_end);
    }

private:
    const Loop& loop_;
    Header header_;
    std::int64_t skip_;
    double seconds_;
    Telescope& telescope_;
};

}  // namespace

double BeamTrial::latency(double share) const {
    if (latencies.empty()) return NAN;
    return latencies[static_cast<std::size_t>(std::ceil(share * static_cast<double>(latencies.size()))) - 1];
}

bool BeamTrial::holds() const { return most_behind < 1 && (latencies.empty() || latency(0.99) <= 1); }

BeamTrial run_trial(const Loop& loop, const Settings& settings, int beams, double seconds) {
    const std::vector<Device> devices = ingest::devices_for(settings.device, beams);
    const auto each = ingest::settings_of_beams(settings, devices, beams);
    const double share = ingest::gpu_share(devices, beams);
    Telescope telescope(beams, seconds);
    {
        // Freeing a GPU's memory holds up all its other work, so no searcher goes before the last has finished.
        std::vector<std::unique_ptr<Searcher>> searchers(beams);
        std::vector<std::jthread> threads;
        threads.reserve(beams);
        for (int i = 0; i < beams; ++i) {
            threads.emplace_back([&, i] {
                try {
                    Beam beam(loop, loop.skip(1.0 * i / beams), seconds, telescope);
                    searchers[i] = std::make_unique<Searcher>(each[i]);
                    searchers[i]->expect_stream(share);
                    searchers[i]->search(beam, beam);
                } catch (...) {
                    telescope.fail();
                }
            });
        }
    }
    return telescope.result();
}

}  // namespace hd::bench
