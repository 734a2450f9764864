#include "pipeline/live/ingest/beam.hpp"

#include <spdlog/fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "hd/error.hpp"
#include "hd/run.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/live/ingest/run_splitter.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd::ingest {
namespace {

/// A search that takes up an observation again begins this long before, to know the noise and any bright pulses.
constexpr double run_up_s = 120;
/// Of data, over which the speed and the masked share are measured.
constexpr double recent_s = 5;
constexpr std::chrono::seconds drop_remembered(10);

/// The most spectra that are kept for cuts: what a prompt trigger needs, or else a beam's share of the memory.
std::int64_t most_kept(const Options& options, const stream::StreamHeader& arrival) {
    constexpr double prompt_s = 2;
    const Header& header = arrival.header;
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    const double needed = (options.settings.dm_max * delay_per_dm(low, high) + prompt_s) / header.tsamp;
    const double share = options.cut_memory_gibibytes * (1 << 30) / static_cast<double>(options.sources.size());
    const double fitting = 8 * share / static_cast<double>(arrival.octet());
    return static_cast<std::int64_t>(std::min(std::max(needed, fitting), static_cast<double>(endless)));
}

}  // namespace

/// One unbroken search, from the reader's position to the end of the observation or to a drop.
class Beam::Search final : public Sink {
public:
    Search(Beam& beam, const Services& services, std::shared_ptr<const Observation> observation,
           const stream::StreamHeader& arrival, std::int64_t first, ResumePoint earlier, Dispatcher::Beam& triggers,
           const std::stop_token& stop)
        : beam_(beam),
          cuts_(services.cuts),
          triggers_(triggers),
          observation_(*observation),
          first_s_(earlier.sample > 0 ? observation_.seconds(earlier.sample) : -HUGE_VAL),
          most_kept_(most_kept(beam.options_, arrival)),
          splitter_(services.folder, std::move(observation), first, earlier, beam.options_.rotate_s),
          buffer_(beam.reader_, arrival, beam.options_.settings, {beam.options_.buffer_s, beam.options_.drop}, stop) {
        if (cuts_.wanted()) buffer_.keep(0, most_kept_);
        const std::scoped_lock lock(beam_.mutex_);
        beam_.buffer_ = &buffer_;
        beam_.done_ = first;
    }
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    ~Search() override {
        const std::scoped_lock lock(beam_.mutex_);
        beam_.buffer_ = nullptr;
    }

    /// Returns false if it failed.
    bool run(Searcher& searcher, ResumePoint& reached) {
        std::string failure;
        try {
            searcher.search(buffer_, *this);
        } catch (const InputError& error) {
            // If all before a drop was blank, what follows may not be.
            if (!overflowed() || !splitter_.begun()) failure = error.what();
        } catch (const ConfigError& error) {  // a setting that does not suit this observation
            failure = error.what();
        } catch (const DeviceError& error) {
            if (splitter_.begun()) throw;
            failure = error.what();
        }
        send_cuts();
        reached = splitter_.close();
        count();
        if (failure.empty() && buffer_.state().failed) failure = "the rest of the observation could not be read.";
        if (!failure.empty()) beam_.fail(failure);
        return failure.empty();
    }

    [[nodiscard]] bool overflowed() const { return beam_.options_.drop && buffer_.state().full; }

    void alert(const Candidate& candidate) override {
        if (candidate.time_s < first_s_) return;
        const Candidate& pulse = candidate;
        if (triggers_.send(pulse) && cuts_.wanted()) {
            const std::string name =
                fmt::format("{:%FT%H-%M-%S}_{:03}_{}_dm{:.1f}.fil", instant_of(observation_.header.start, pulse.time_s),
                            observation_.source, observation_.fingerprint, pulse.dm);
            awaited_.push_back({name, nullptr, cut_range(candidate, buffer_.header())});
            send_cuts();
        }
        const std::scoped_lock lock(beam_.mutex_);
        ++beam_.status_.alerts;
    }

    void candidate(const Candidate& candidate) override {
        if (candidate.time_s < first_s_) return;
        const std::scoped_lock lock(beam_.mutex_);
        ++(candidate.reason.empty() ? beam_.status_.accepted : beam_.status_.rejected);
    }

    void progress(std::int64_t done, std::int64_t /*total*/) override {
        if (observation_.seconds(done) >= first_s_) triggers_.progress(done);
        if (cuts_.wanted()) {
            send_cuts();
            // No pulse still to come lies before the final time, and none is much wider than twice the widest boxcar.
            const double needed_s = final_s_ - default_cut_margin_s -
                                    8 * Limits(observation_.header, beam_.options_.settings).slow_width_max;
            auto needed = static_cast<std::int64_t>(
                std::clamp(needed_s / observation_.header.tsamp, 0.0, static_cast<double>(endless)));
            for (const Cuts::Cut& cut : awaited_) needed = std::min(needed, cut.range.first);
            buffer_.keep(needed, most_kept_);
        }
        const std::scoped_lock lock(beam_.mutex_);
        beam_.done_ = done;
    }

    void begin(const Extent& extent) override { splitter_.begin(extent); }

    void take(const Records& records) override {
        for (const Candidate& sent : records.provisional) alert(sent);
        for (const Candidate& final : records.candidates) candidate(final);
        final_s_ = records.final_until;
        splitter_.take(records);
        count();
        measure_pace(splitter_.so_far());
        progress(records.end_sample, endless);
    }

private:
    /// Hands over the cuts whose spectra have all come.
    void send_cuts() {
        if (awaited_.empty()) return;
        const stream::StreamBuffer::State state = buffer_.state();
        const auto ripe = std::ranges::stable_partition(
            awaited_, [&](const Cuts::Cut& cut) { return !state.ended && cut.range.end > state.received; });
        for (Cuts::Cut& cut : ripe) {
            const std::int64_t wanted = cut.range.first;
            cut.spectra = buffer_.excerpt(cut.range.first, cut.range.end);
            if (cut.spectra && cut.range.first > wanted) {
                spdlog::warn("{} lacks its first {:.3f} s. Raise --cut-memory.", cut.name,
                             observation_.seconds(cut.range.first - wanted));
            }
            cuts_.add(std::move(cut));
        }
        awaited_.erase(ripe.begin(), ripe.end());
    }

    void count() {
        const RunSplitter::Totals totals = splitter_.totals();
        const std::scoped_lock lock(beam_.mutex_);
        beam_.status_.searched_s += totals.searched_s - counted_.searched_s;
        beam_.status_.masked_s += totals.masked_s - counted_.masked_s;
        counted_ = totals;
    }

    void measure_pace(const Summary& so_far) {
        const double seconds = so_far.seconds_read - pace_.read_s;
        if (seconds < (pace_.read_s > 0 ? recent_s : 1)) return;
        const Pace now{so_far.seconds_read, so_far.seconds_read * so_far.masked_share, buffer_.state().busy_s};
        const std::scoped_lock lock(beam_.mutex_);
        beam_.status_.real_time_factor = seconds / std::max(now.busy_s - pace_.busy_s, 1e-9);
        beam_.status_.masked_share = std::clamp((now.masked_s - pace_.masked_s) / seconds, 0.0, 1.0);
        pace_ = now;
    }

    struct Pace {
        double read_s = 0, masked_s = 0, busy_s = 0;
    };

    Beam& beam_;
    Cuts& cuts_;
    Dispatcher::Beam& triggers_;
    const Observation& observation_;
    double first_s_;  ///< what lies before it is already stored
    std::int64_t most_kept_;
    RunSplitter splitter_;
    stream::StreamBuffer buffer_;
    std::vector<Cuts::Cut> awaited_;
    std::atomic<double> final_s_ = -HUGE_VAL;
    RunSplitter::Totals counted_;
    Pace pace_;
};

Beam::Beam(const Options& options, int source)
    : options_(options),
      source_(source),
      reader_(options.sources[source - 1], stream::open_bytes(options.sources[source - 1]),
              input_options(options.settings), options.idle_s) {
    status_.source = options.sources[source - 1];
}

void Beam::run(const Settings& settings, const Services& services, const std::stop_token& stop) {
    Searcher searcher(settings);
    for (std::int64_t count = 0; options_.observations == 0 || count < options_.observations; ++count) {
        try {
            std::optional<stream::StreamHeader> arrival = reader_.next(stop);
            if (!arrival) break;
            if (options_.first_beam) arrival->header.beam = *options_.first_beam + source_ - 1;
            observe(searcher, services, *arrival, stop);
        } catch (const InputError& error) {
            fail(error.what());
        }
        const std::scoped_lock lock(mutex_);
        status_.observing = false;
    }
}

void Beam::observe(Searcher& searcher, const Services& services, const stream::StreamHeader& arrival,
                   const std::stop_token& stop) {
    const Header& header = arrival.header;
    const auto observation = std::make_shared<const Observation>(Observation{source_, arrival.fingerprint, header});
    spdlog::info("{}: observation {} of '{}' in beam {} began at {} UTC: {} channels, {:g} us, {} bits.", header.file,
                 arrival.fingerprint, header.source_name, header.beam,
                 fmt::format("{:%F %T}", instant_of(header.start)), header.channels(), header.tsamp * 1e6,
                 arrival.packing.bits);
    {
        const std::scoped_lock lock(mutex_);
        status_.beam = header.beam;
        status_.observing = true;
        ++status_.observations;
        failure_.clear();
    }
    const std::int64_t octet = arrival.octet();
    const auto position = [&] { return reader_.position() * 8 / octet; };
    const std::optional<ResumePoint> earlier = resuming_ ? services.folder.resume_point(*observation) : std::nullopt;
    resuming_ = earlier.has_value();
    ResumePoint reached = earlier.value_or(ResumePoint{});
    if (reached.sample > 0) {
        spdlog::info("{}: its first {:.3f} s are already in {}. Going on from there.", header.file,
                     observation->seconds(reached.sample), options_.folder.string());
        // A mask file's times count from the first sample searched.
        const auto run_up = options_.settings.mask.empty() ? std::llround(run_up_s / header.tsamp) : reached.sample;
        if (!reader_.skip_to(std::max<std::int64_t>(reached.sample - run_up, 0) / 8 * octet, stop)) return;
    }
    const auto lose = [&](std::string_view why, double Status::* total) {
        if (position() <= reached.sample) return;
        const double seconds = observation->seconds(position() - reached.sample);
        spdlog::warn("{}: {:.3f} s were not searched: {}.", header.file, seconds, why);
        services.folder.add(Loss{observation, {.first = reached.sample, .end = position(), .why_lost = why}});
        const std::scoped_lock lock(mutex_);
        status_.*total += seconds;
    };
    Dispatcher::Beam triggers(services.dispatcher, header);
    while (true) {
        bool overflowed = false;
        bool succeeded = false;
        {
            Search search(*this, services, observation, arrival, position(), reached, triggers, stop);
            succeeded = search.run(searcher, reached);
            overflowed = search.overflowed();
        }
        if (!succeeded) {
            reader_.skip_to(input::max_bytes, stop);
            return lose("failed", &Status::failed_s);
        }
        if (!overflowed) break;
        {
            const std::scoped_lock lock(mutex_);
            dropped_at_ = Clock::now();
        }
        const bool more = reader_.skip_to((reader_.position() + octet - 1) / octet * octet, stop);
        lose("dropped", &Status::dropped_s);
        if (!more || stop.stop_requested()) return;
    }
    const std::int64_t extra = reader_.position() - arrival.packing.bytes(position(), header.channels());
    if (extra > 0 && !stop.stop_requested()) {
        spdlog::warn("{}: the last spectrum is cut short; its {} bytes are left out.", header.file, extra);
    }
}

void Beam::fail(const std::string& why) {
    const std::string& name = options_.sources[source_ - 1];
    spdlog::error("{}{}", why.starts_with(name + ": ") ? "" : name + ": ", why);
    const std::scoped_lock lock(mutex_);
    ++status_.failures;
    failure_ = why;
}

Status Beam::status() const {
    const std::scoped_lock lock(mutex_);
    Status status = status_;
    bool behind = dropped_at_ + drop_remembered > Clock::now();
    if (buffer_ != nullptr) {
        const Header& header = buffer_->header();
        const stream::StreamBuffer::State state = buffer_->state();
        const double done_s = static_cast<double>(done_) * header.tsamp;
        const auto now = std::chrono::time_point_cast<Instant::duration>(std::chrono::system_clock::now());
        status.lag_s = static_cast<double>(state.received) * header.tsamp - done_s;
        status.age_s = std::chrono::duration<double>(now - instant_of(header.start, done_s)).count();
        behind |= state.full;
    }
    if (!reader_.reachable()) {
        status.trouble = "it cannot be reached";
    } else if (!failure_.empty()) {
        status.trouble = "its last observation failed: " + failure_;
    } else if (status.observing && reader_.silent_s() > options_.stall_s) {
        status.trouble = fmt::format("it has sent nothing for {:.0f} s", reader_.silent_s());
    } else if (behind) {
        status.trouble = "the search does not keep up with it";
    }
    return status;
}

}  // namespace hd::ingest
