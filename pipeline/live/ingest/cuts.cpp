#include "pipeline/live/ingest/cuts.hpp"

#include <spdlog/fmt/chrono.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <bit>
#include <future>
#include <tuple>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/live/triggers/reserve.hpp"
#include "pipeline/results/sources/dm_match.hpp"

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

double bytes_of(const Cuts::Cut& cut) {
    const Source& spectra = *cut.spectra;
    return static_cast<double>(spectra.packing().bytes(cut.range.end - cut.range.first, spectra.header().channels()));
}

bool shares_dm(const Cuts::Pulse& pulse, const Cuts::Pulse& other) {
    return std::abs(other.dm - pulse.dm) <= dm_tolerance(pulse.dm, pulse.dm_error);
}

/// A pulsar breaks its own record now and then, but seldom by this much.
bool is_brightest(const Cuts::Pulse& pulse, const auto& others) {
    return std::ranges::all_of(others, [&](const Cuts::Pulse& other) { return 2 * other.snr < pulse.snr; });
}

/// A cut can wait for a core, and a trigger cannot. On Linux this lowers the priority of the calling thread alone.
void yield_to_searches() {
    constexpr int niceness = 10;
    std::ignore = ::nice(niceness);
}

}  // namespace

double free_bytes(const fs::path& folder) {
    std::error_code unknown;
    const fs::space_info space = fs::space(folder, unknown);
    return unknown || space.capacity == 0 ? HUGE_VAL : static_cast<double>(space.available);
}

Cuts::Cuts(fs::path folder, double allowance, double least_free, double most_queued)
    : folder_(std::move(folder)),
      allowance_(allowance),
      least_free_(least_free),
      most_queued_(most_queued),
      writer_(1, std::bind_front(&Cuts::write_all, this), [](const std::exception_ptr&) {}) {
    if (wanted()) writer_.offer({}, 0);
}

std::string Cuts::name_of(const Observation& observation, const Candidate& pulse) {
    return fmt::format("{:%FT%H-%M-%S}_{:03}_{}_dm{:.1f}.fil", instant_of(observation.header.start, pulse.time_s),
                       observation.source, observation.fingerprint, pulse.dm);
}

void Cuts::add(Cut cut, bool may_wait) {
    if (!cut.spectra) return miss(cut.name, "its spectra are no longer held. Raise --cut-memory");
    const auto finds_room = [&] {
        const bool at_new_dm = std::ranges::none_of(queued_, std::bind_front(shares_dm, cut.pulse));
        return has_room(queued_bytes_, most_queued_, at_new_dm, is_brightest(cut.pulse, queued_));
    };
    std::unique_lock lock(mutex_);
    if (may_wait) dequeued_.wait(lock, finds_room);
    if (!finds_room()) return miss(cut.name, "the disk is behind");
    queued_.push_back(cut.pulse);
    queued_bytes_ += bytes_of(cut);
    writer_.offer(std::move(cut), 0);
}

void Cuts::write_all(std::span<Cut> cuts) {
    constexpr std::size_t writers = 4;  // one copies into files more slowly than a GPU searches
    for (std::size_t first = 0; first < cuts.size(); first += writers)
        write_together(cuts.subspan(first, std::min(writers, cuts.size() - first)));
}

/// Waiting for the disk to take each cut would lose the next ones. While there are any, the system flushes in its own
/// time.
void Cuts::write_together(std::span<Cut> cuts) {
    std::unique_lock lock(mutex_);
    const Flush flush = queued_.size() > 1 ? Flush::later : Flush::now;
    lock.unlock();
    count_folder_if_due();
    std::vector<std::future<double>> sizes(cuts.size());
    for (std::size_t i = 0; i < cuts.size(); ++i) {
        if (cuts[i].spectra && take_room(cuts[i])) sizes[i] = std::async(&Cuts::write, this, std::cref(cuts[i]), flush);
    }
    for (std::size_t i = 0; i < cuts.size(); ++i) {
        if (sizes[i].valid()) {
            const double size = sizes[i].get();
            used_ += size - bytes_of(cuts[i]);
            if (size == 0) std::erase(pulses_, cuts[i].pulse);
        }
        nearly_full_ = !has_room(used_, allowance_, true, false);
        const Cut cut = std::move(cuts[i]);
        if (!cut.spectra) continue;  // it only had the folder counted
        const std::scoped_lock dequeuing(mutex_);
        queued_.pop_front();
        queued_bytes_ -= bytes_of(cut);
        dequeued_.notify_all();
    }
}

void Cuts::look_again() {
    if (nearly_full_) writer_.offer({}, 0);
}

/// Cuts may have been taken away, or left by an earlier process.
void Cuts::count_folder_if_due() try {
    const bool first = next_count_ == Clock::time_point();
    if (!first && (has_room(used_, allowance_, false, false) || Clock::now() < next_count_)) return;
    next_count_ = Clock::now() + std::chrono::seconds(10);
    double used = 0;
    std::vector<Pulse> pulses;
    std::error_code gone;
    for (const auto& file : fs::directory_iterator(folder_, gone)) {
        const std::uintmax_t bytes = file.file_size(gone);
        if (!gone) used += static_cast<double>(bytes);
        const std::string stem = file.path().stem();
        const auto parts = input::words(stem, "_");
        if (parts.size() != 4 || !parts[3].starts_with("dm")) continue;
        pulses.push_back({input::beam_number(parts[1]), input::to_number(parts[3].substr(2)).value_or(0)});
    }
    if (std::exchange(used_, used) != used) pulses_ = std::move(pulses);
} catch (const fs::filesystem_error& error) {
    spdlog::warn("The cuts could not be counted: {}", error.what());
}

bool Cuts::take_room(const Cut& cut) {
    const Pulse& pulse = cut.pulse;
    const bool at_new_dm = std::ranges::none_of(
        pulses_, [&](const Pulse& other) { return other.source == pulse.source && shares_dm(pulse, other); });
    if (has_room(used_, allowance_, at_new_dm, is_brightest(pulse, pulses_))) {
        used_ += bytes_of(cut);
        pulses_.push_back(pulse);
        return true;
    }
    // A pulsar must not fill the log either.
    if (at_new_dm || std::has_single_bit(static_cast<std::uint64_t>(++repeats_))) {
        miss(cut.name, fmt::format("the folder has no room for {}. Move cuts away, or raise --cut-space",
                                   at_new_dm ? "it" : "more at this DM"));
    } else {
        ++missed_;
    }
    return false;
}

double Cuts::write(const Cut& cut, Flush flush) try {
    yield_to_searches();
    if (free_bytes(folder_.parent_path()) < least_free_) throw OutputError("the disk has less than --min-free");
    fs::create_directories(folder_);
    write_cut(*cut.spectra, cut.range, folder_ / cut.name, flush);
    const auto bytes = static_cast<double>(fs::file_size(folder_ / cut.name));
    ++written_;
    return bytes;
} catch (const std::exception& error) {
    miss(cut.name, error.what());
    return 0;
}

void Cuts::miss(const std::string& name, std::string_view why) {
    ++missed_;
    spdlog::warn("{} was not written: {}", (folder_ / name).string(), why);
}

}  // namespace hd::ingest
