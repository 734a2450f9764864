#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <list>
#include <set>

#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/growing_table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/live/coincide/coincide.hpp"
#include "pipeline/live/coincide/listener.hpp"
#include "pipeline/live/coincide/rows.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd::beams {
namespace {

namespace fs = std::filesystem;

constexpr double tick_s = 0.02;
constexpr double trigger_wait_s = 1;
/// Heimdall's beams report once in a block, each when it has finished with it.
constexpr double report_wait_s = 20;
/// For which detections are kept after their verdict, to judge those that come late.
constexpr double memory_s = 60;
/// Detections and messages. Beyond it the oldest are forgotten, and then judged, early.
constexpr std::size_t most_held = 1 << 19;
/// Of a trigger's names, which weigh as much as a detection.
constexpr std::size_t bytes_of_weight = 1024;
constexpr std::size_t most_cached = 4096;
/// A TriggerSource holds its beam's frequencies.
constexpr std::size_t most_sender_channels = 1 << 24;

/// Detections that are judged at one time: a trigger, or what Heimdall's beams have reported of one block.
struct Batch {
    fs::path file;  ///< their _all.cand
    std::list<Detection> detections{};
    std::set<int> reporters{};
    std::optional<std::size_t> fingerprint{};
    std::size_t text_weight = 0;

    [[nodiscard]] std::size_t weight() const { return detections.size() + reporters.size() + text_weight; }
};

class Live {
public:
    Live(const Options& options, fs::path folder, Dispatcher& dispatcher)
        : options_(options),
          expected_(options.beams > 0 ? options.beams : static_cast<int>(options.positions.size())),
          folder_(std::move(folder)),
          dispatcher_(dispatcher),
          matcher_(options.rules),
          early_matcher_(options.rules),
          clock_(options.band_mhz),
          listed_(std::make_shared<Pointing>()) {
        listed_->beams = expected_;
        for (const auto& [number, position] : options.positions) listed_->add(position.direction());
        make_folder(folder_);
        tables_.emplace_back(folder_ / events_name, std::string(input::trim(event_columns(false))));
        tables_.emplace_back(folder_ / rejected_events_name, std::string(input::trim(event_columns(true))));
    }

    void add(Trigger trigger) {
        if (fingerprints_.contains(trigger.fingerprint)) return;
        if (trigger.follows_gap) complain(rate_complaint(trigger));
        const std::span<const float> dms = trials_of(trigger.beam);
        Detection detection = detection_of(placed(std::move(trigger.beam)), std::move(trigger.candidate), dms);
        const Header& header = detection.beam->header;
        const std::int64_t first_sample =
            std::max<std::int64_t>(detection.row.sample, 0) / heimdall_gulp * heimdall_gulp;
        Batch batch{.file = all_file(heimdall_stamp(header), heimdall_stamp(header, first_sample)),
                    .fingerprint = trigger.fingerprint,
                    .text_weight = (header.file.size() + header.source_name.size() + detection.beam->marks.id.size()) /
                                   bytes_of_weight};
        held_ += batch.text_weight;
        fingerprints_.insert(trigger.fingerprint);
        hold(open_.emplace(after(options_.wait_s.value_or(trigger_wait_s)), std::move(batch))->second,
             std::move(detection));
    }

    void add(const Report& report) {
        Beam beam;
        beam.header.start = report.start;
        beam.header.beam = report.beam;
        beam.key = static_cast<std::uint64_t>(report.beam);
        const std::shared_ptr<const Beam> shared = placed(std::move(beam));
        const fs::path file = all_file(report.start_stamp, report.block_stamp);
        auto [block, is_new] = blocks_.try_emplace(file);
        if (is_new) block->second = open_.emplace(after(options_.wait_s.value_or(report_wait_s)), Batch{file});
        Batch& batch = block->second->second;
        held_ += batch.reporters.insert(report.beam).second ? 1 : 0;
        if (!report.rows.empty()) clock_.tsamp(std::ranges::max(report.rows, {}, &HeimdallRow::sample));
        for (const HeimdallRow& row : report.rows) hold(batch, clock_.detection(shared, row));
        if (std::ssize(batch.reporters) != expected_) return;
        auto complete = open_.extract(block->second);
        complete.key() = after(0);
        block->second = open_.insert(std::move(complete));
    }

    /// Only the 1st, 2nd, 4th... are logged, so that a sender gone wrong cannot fill the log.
    void complain(const std::string& complaint) {
        if (std::has_single_bit(++complaints_)) spdlog::warn("{} (fault {})", complaint, complaints_);
    }

    /// Judges the batches that are due by then.
    void close(Deadline until) {
        while (!closed_.empty() && (closed_.front().first <= until || held_ > most_held)) forget_first();
        std::list<std::pair<Deadline, Batch>> due;
        std::vector<Detection*> detections;
        std::vector<Detection*> early;
        for (std::size_t left = held_; !open_.empty() && (open_.begin()->first <= until || left > most_held);) {
            Batch& batch = due.emplace_back(after(memory_s), std::move(open_.extract(open_.begin()).mapped())).second;
            if (!batch.fingerprint) blocks_.erase(batch.file);
            left -= batch.weight();
            for (Detection& detection : batch.detections)
                (is_early(detection) ? early : detections).push_back(&detection);
        }
        for (const Coincidence& event : early_matcher_.close(std::move(early))) {
            if (event.reason.empty()) send(*event.leader);
        }
        publish(matcher_.close(std::move(detections)));
        std::map<fs::path, std::string> files;
        for (const auto& [expiry, batch] : due) {
            if (std::ranges::any_of(batch.detections, is_early)) continue;
            std::string& text = files[batch.file];
            for (const Detection& detection : batch.detections) text += all_line(detection);
        }
        for (const auto& [file, text] : files) guarded(text, [&] { file_link(file)->deliver(text, {}); });
        closed_.splice(closed_.end(), due);
    }

    /// Judges all that is left.
    Totals finish() {
        std::list<std::pair<Deadline, Batch>> judged = std::exchange(closed_, {});
        close(Deadline::max());
        if (complaints_ > 0) spdlog::warn("{} faults in all.", complaints_);
        return totals_;
    }

private:
    using Open = std::multimap<Deadline, Batch>;

    /// The way to the dispatcher of a beam's observation, which keeps its rate limit.
    struct TriggerSource {
        std::string observation;
        std::unique_ptr<Dispatcher::Beam> beam;
    };

    [[nodiscard]] fs::path all_file(const std::string& start, const std::string& block) const {
        return folder_ / start / (block + "_all.cand");
    }

    std::span<const float> trials_of(const Beam& beam) {
        const std::array set_up{beam.top_mhz, beam.header.channel_mhz, beam.header.tsamp, 1.0 * beam.channels};
        if (set_up == trials_set_up_) return trials_;
        try {
            trials_ = heimdall_dms(beam.whole_header(), BlockStyle{}.trials);
        } catch (const ConfigError&) {  // no Heimdall could search such data
            trials_.clear();
        }
        trials_set_up_ = set_up;
        return trials_;
    }

    std::shared_ptr<const Beam> placed(Beam beam) {
        const int number = beam.header.beam;
        beam.from_one = options_.positions.contains(0) ? number + 1 : heimdall_beam(beam.header);
        beam.pointing = listed_;
        if (options_.positions.empty()) {
            if (pointings_.size() > most_cached) pointings_.clear();
            auto& pointing = pointings_[heimdall_stamp(beam.header)];
            if (!pointing) pointing = std::make_shared<Pointing>(*listed_);
            beam.position = pointing_of(beam.header);
            if (beam.position) pointing->add(*beam.position);
            beam.pointing = pointing;
        } else if (const auto listed = options_.positions.find(number); listed != options_.positions.end()) {
            const Position& position = listed->second;
            beam.position = position.direction();
            if (position.on_sky) {
                beam.header.ra_deg = position.x_deg < 0 ? position.x_deg + 360 : position.x_deg;
                beam.header.dec_deg = position.y_deg;
            }
        } else {
            complain(fmt::format("Beam {} is not in the table of positions.", number));
        }
        return std::make_shared<const Beam>(std::move(beam));
    }

    static bool is_early(const Detection& detection) { return detection.beam->marks.early; }

    Matcher& matcher_of(const Detection& detection) { return is_early(detection) ? early_matcher_ : matcher_; }

    void hold(Batch& batch, Detection detection) {
        if (!is_early(detection)) ++totals_.detections;
        Detection& held = batch.detections.emplace_back(std::move(detection));
        matcher_of(held).add(held);
        ++held_;
    }

    void forget_first() {
        const Batch& batch = closed_.front().second;
        for (const Detection& detection : batch.detections) matcher_of(detection).remove(detection);
        if (batch.fingerprint) fingerprints_.erase(*batch.fingerprint);
        held_ -= batch.weight();
        closed_.pop_front();
    }

    void send(const Detection& leader) {
        const Beam& beam = *leader.beam;
        const Header& h = beam.header;
        const std::string observation =
            fmt::format("{} {} {} {} {} {} {}", h.start.mjd, h.start.seconds, h.tsamp, beam.top_mhz, beam.channels,
                        h.ra_deg.value_or(0), h.dec_deg.value_or(0));
        if (senders_.size() > most_cached || sender_channels_ > most_sender_channels) {
            senders_.clear();
            sender_channels_ = 0;
        }
        TriggerSource& sender = senders_[beam.key];
        if (sender.observation != observation) {
            sender = {observation, std::make_unique<Dispatcher::Beam>(dispatcher_, beam.whole_header())};
            sender_channels_ += static_cast<std::size_t>(beam.channels);
        }
        sender.beam->send(leader.candidate, beam.marks);
    }

    void publish(const std::vector<Coincidence>& events) {
        std::array<std::string, 2> tables;
        for (const Coincidence& event : events) {
            if (event.reason.empty()) send(*event.leader);
            ++(event.reason.empty() ? totals_.kept : totals_.rejected);
            tables[event.reason.empty() ? 0 : 1] += event_line(event);
        }
        for (const bool rejected : {false, true}) {
            const std::string& text = tables[rejected ? 1 : 0];
            if (!text.empty()) guarded(text, [&] { tables_[rejected ? 1 : 0].append(text); });
        }
    }

    /// A full disk does not stop the triggers.
    template <class Write>
    void guarded(const std::string& text, const Write& write) {
        try {
            write();
        } catch (const OutputError& error) {
            totals_.unwritten += std::ranges::count(text, '\n');
            complain(error.what());
        }
    }

    const Options& options_;
    int expected_;
    fs::path folder_;
    Dispatcher& dispatcher_;
    /// Early triggers have seen only a part of their sweeps. They are compared among themselves, and only sent on.
    Matcher matcher_, early_matcher_;
    RowClock clock_;
    Totals totals_;
    std::vector<GrowingTable> tables_;  ///< of the events that are kept, and of the rejected
    std::uint64_t complaints_ = 0;

    Open open_;                                     ///< by when they are due
    std::map<fs::path, Open::iterator> blocks_;     ///< Heimdall's among them
    std::list<std::pair<Deadline, Batch>> closed_;  ///< with when they are forgotten
    std::set<std::size_t> fingerprints_;            ///< of the triggers in both
    std::size_t held_ = 0;

    std::shared_ptr<Pointing> listed_;
    std::map<std::string, std::shared_ptr<Pointing>> pointings_;  ///< by the stamp of their start
    std::map<std::uint64_t, TriggerSource> senders_;
    std::size_t sender_channels_ = 0;
    std::array<double, 4> trials_set_up_{};
    std::vector<float> trials_;
};

}  // namespace

Totals coincide_live(const Address& address, const Options& options, const fs::path& folder, Dispatcher& dispatcher,
                     const std::stop_token& stop) {
    std::optional<Live> live;
    const Recipient recipient{.trigger = [&](Trigger trigger) { live->add(std::move(trigger)); },
                              .report = [&](const Report& report) { live->add(report); },
                              .complaint = [&](const std::string& complaint) { live->complain(complaint); }};
    Listener listener(address, recipient);
    live.emplace(options, folder, dispatcher);
    spdlog::info("Listening on {}", listener.address());
    while (!stop.stop_requested()) {
        listener.serve(tick_s);
        live->close(Deadline::clock::now());
    }
    listener.end();
    return live->finish();
}

}  // namespace hd::beams
