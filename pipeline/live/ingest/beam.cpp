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
/// `spare_bytes` is what the host has for the beam beyond its needs.
std::int64_t most_kept(const Options& options, const stream::StreamHeader& arrival, std::int64_t spare_bytes) {
    const double needed = kept_for_cuts_s(arrival.header, options.settings) / arrival.header.tsamp;
    const double share = options.cut_memory_gibibytes * (1 << 30) / static_cast<double>(options.sources.size());
    const double each = static_cast<double>(arrival.octet()) / 8;
    // Half is left for the data that wait for the search.
    const double fitting = std::min(share / each, needed + static_cast<double>(spare_bytes) / 2 / each);
    return static_cast<std::int64_t>(std::min(std::max(needed, fitting), static_cast<double>(endless)));
}

}  // namespace

/// One unbroken search, from the reader's position to the end of the observation or to a drop.
class Beam::Search final : public Sink {
public:
    Search(Beam& beam, const Services& services, std::shared_ptr<const Observation> observation,
           const stream::StreamHeader& arrival, const ResumePoint& earlier, Dispatcher::Beam& triggers,
           const std::stop_token& stop)
        : beam_(beam),
          services_(services),
          triggers_(triggers),
          observation_(std::move(observation)),
          earlier_(earlier),
          filter_(arrival.header, earlier, beam.options_.triggers.rules),
          arrival_(arrival),
          most_kept_(most_kept(beam.options_, arrival, 0)),
          // No pulse is much wider than twice the widest boxcar.
          cut_reach_s_(default_cut_margin_s + 8 * Limits(arrival.header, beam.options_.settings).slow_width_max),
          buffer_(beam.reader_, arrival, beam.options_.settings, {beam.options_.buffer_s, beam.options_.drop}, stop) {
        if (services.cuts.wanted()) buffer_.keep(0, most_kept_);
        const std::scoped_lock lock(beam_.mutex_);
        beam_.buffer_ = &buffer_;
        beam_.done_ = buffer_.first();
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
            if (!overflowed() || !splitter_) failure = error.what();
        } catch (const ConfigError& error) {  // a setting that does not suit this observation
            failure = error.what();
        } catch (const DeviceError& error) {
            if (splitter_) throw;
            failure = error.what();
        }
        send_cuts();
        if (splitter_) reached = splitter_->close();
        reached.sample = std::max(reached.sample, buffer_.first());
        if (failure.empty() && buffer_.state().failed) failure = "the rest of the observation could not be read.";
        if (!failure.empty()) beam_.fail(failure);
        return failure.empty();
    }

    [[nodiscard]] bool overflowed() const { return beam_.options_.drop && buffer_.state().full; }

    void begin(const Extent& extent) override {
        const Options& options = beam_.options_;
        most_kept_ = most_kept(options, arrival_, services_.memory.spare(beam_.source_ - 1));
        splitter_.emplace(services_.folder, observation_, extent, earlier_, options.rotate_s,
                          longest_sweep_s(observation_->header, options.settings));
    }

    /// Triggers go to the store before they go to the receivers.
    void take(const Records& given) override {
        Records records = given;
        std::vector<Candidate> to_send = filter_.apply(records);
        splitter_->take(records);
        for (const Candidate& candidate : records.early) triggers_.send(candidate, {.early = true});
        to_send.insert(to_send.end(), records.provisional.begin(), records.provisional.end());
        for (const Candidate& candidate : to_send) {
            if (triggers_.send(candidate)) await_cut(candidate);
        }
        for (const Candidate& candidate : triggers_.follow_up(records)) await_cut(candidate);
        if (records.end_sample >= earlier_.sample) triggers_.progress(records.end_sample);
        send_cuts();
        if (services_.cuts.wanted()) keep_spectra(records.final_until);
        count(records);
    }

private:
    void await_cut(const Candidate& pulse) {
        if (!services_.cuts.wanted()) return;
        const Observation& o = *observation_;
        awaited_.push_back({.name = Cuts::name_of(o, pulse),
                            .pulse = {o.source, pulse.dm, pulse.dm_error, pulse.snr},
                            .spectra = nullptr,
                            .range = cut_range(pulse, buffer_.header())});
    }

    /// Hands over the cuts whose spectra have all come.
    void send_cuts() {
        if (awaited_.empty()) return;
        const stream::StreamBuffer::State state = buffer_.state();
        const auto ready = std::ranges::stable_partition(
            awaited_, [&](const Cuts::Cut& cut) { return !state.ended && cut.range.end > state.received; });
        // A sender that is far ahead of the clock is no telescope, and loses nothing by waiting.
        const bool may_wait =
            !beam_.options_.drop && observation_->seconds(state.received - buffer_.first()) >
                                        2 * std::chrono::duration<double>(Clock::now() - began_).count();
        for (Cuts::Cut& cut : ready) {
            const std::int64_t wanted = cut.range.first;
            cut.spectra = buffer_.excerpt(cut.range.first, cut.range.end);
            if (cut.spectra && cut.range.first > wanted) {
                spdlog::warn("{} lacks its first {:.3f} s. Raise --cut-memory.", cut.name,
                             observation_->seconds(cut.range.first - wanted));
            }
            services_.cuts.add(std::move(cut), may_wait);
        }
        awaited_.erase(ready.begin(), ready.end());
    }

    /// No trigger that is still to come lies before `final_s`.
    void keep_spectra(double final_s) {
        const double first = (final_s - cut_reach_s_) / observation_->header.tsamp;
        auto needed = static_cast<std::int64_t>(std::clamp(first, 0.0, static_cast<double>(endless)));
        for (const Cuts::Cut& cut : awaited_) needed = std::min(needed, cut.range.first);
        buffer_.keep(needed, most_kept_);
    }

    void count(const Records& records) {
        const Exposure now = splitter_->exposure();
        const auto since = [&](const Exposure& then) {
            Summary summary;
            Exposure{now.read - then.read, now.spectra - then.spectra, now.values - then.values}.describe(
                observation_->header, summary);
            return summary;
        };
        const Summary step = since(std::exchange(counted_, now));
        const Summary recent = since(paced_);
        const bool pace_due = recent.seconds_read >= (paced_.read > 0 ? recent_s : 1);
        const double busy_s = pace_due ? buffer_.state().busy_s : 0;

        const std::scoped_lock lock(beam_.mutex_);
        Status& status = beam_.status_;
        beam_.done_ = records.end_sample;
        status.alerts += std::ssize(records.provisional);
        for (const Candidate& c : records.candidates) ++(c.reason.empty() ? status.accepted : status.rejected);
        status.searched_s += step.seconds_searched;
        status.masked_s += step.seconds_read - step.seconds_searched;
        if (!pace_due) return;
        status.real_time_factor = recent.seconds_read / std::max(busy_s - std::exchange(paced_busy_s_, busy_s), 1e-9);
        status.masked_share = recent.masked_share;
        paced_ = now;
    }

    Beam& beam_;
    const Services& services_;
    Dispatcher::Beam& triggers_;
    std::shared_ptr<const Observation> observation_;
    ResumePoint earlier_;
    ResumeFilter filter_;
    const stream::StreamHeader& arrival_;
    std::int64_t most_kept_;
    double cut_reach_s_;  ///< by which a cut may begin before its pulse
    Clock::time_point began_ = Clock::now();
    std::optional<RunSplitter> splitter_;
    stream::StreamBuffer buffer_;
    std::vector<Cuts::Cut> awaited_;
    Exposure counted_, paced_;  ///< when the totals and the speed were last brought up to date
    double paced_busy_s_ = 0;
};

Beam::Beam(const Options& options, int source)
    : options_(options),
      source_(source),
      reader_(options.sources[source - 1], stream::open_bytes(options.sources[source - 1]),
              input_options(options.settings), {options.observations, options.idle_s},
              std::bind_front(&Beam::note_joint, this)) {
    status_.source = options.sources[source - 1];
}

void Beam::run(Searcher& searcher, const Services& services, const std::stop_token& stop) {
    folder_ = &services.folder;
    while (true) {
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
    fingerprint_ = arrival.fingerprint;
    const std::int64_t octet = arrival.octet();
    const auto position = [&] { return reader_.position() * 8 / octet; };
    const std::optional<ResumePoint> earlier =
        resuming_ ? services.folder.resume_point(*observation, arrival.header_checksum) : std::nullopt;
    resuming_ = earlier.has_value();
    ResumePoint reached = earlier.value_or(ResumePoint{});
    if (reached.sample > 0) {
        spdlog::info("{}: its first {:.3f} s are already in {}. Going on from there.", header.file,
                     observation->seconds(reached.sample), options_.folder.string());
        // A mask file's times count from the first sample searched.
        const double from_s = options_.settings.mask.empty() ? std::max(reached.final_until_s - run_up_s, 0.0) : 0;
        while (!reader_.skip_to(std::llround(from_s / header.tsamp) / 8 * octet, stop)) {
            if (!reader_.join_next(stop)) return;
        }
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
            Search search(*this, services, observation, arrival, reached, triggers, stop);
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

void Beam::note_joint(const std::string& header_checksum, std::int64_t sample) {
    spdlog::info("{}: the next observation follows on without a gap, and is searched as part of {}.",
                 options_.sources[source_ - 1], fingerprint_);
    folder_->add(SourceJoint{source_, {header_checksum, fingerprint_, sample}});
    const std::scoped_lock lock(mutex_);
    ++status_.observations;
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
