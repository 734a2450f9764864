#include "pipeline/live/triggers/rehearsal.hpp"

#include <algorithm>
#include <queue>
#include <thread>

#include "pipeline/base/time/utc.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd {
namespace {

using Observation = Rehearsal::Observation;

constexpr auto poll_pause = std::chrono::milliseconds(20);
/// Messages that may wait for a working receiver before the rehearsal waits for it.
constexpr std::int64_t most_waiting = 1024;
/// A table's times may be counted from 1970.
constexpr double most_steps = 1e6;

double sweep_end_s(const Candidate& c, double top_mhz) {
    const bool has_band = c.freq_low_mhz > 0 && top_mhz > 0;
    return c.time_s + (has_band ? c.dm * delay_per_dm(c.freq_low_mhz, top_mhz) : 0) + c.width_s / 2;
}

/// One observation on the rehearsal's clock. Its steps are its candidates, each whole second, and its end.
class Player {
public:
    explicit Player(Observation& observation) : observation_(observation) {
        const Header& header = observation.header;
        top_mhz_ = header.freq_mhz.empty() ? 0 : std::ranges::max(header.freq_mhz);
        std::ranges::stable_sort(observation.candidates, {},
                                 [&](const Candidate& c) { return sweep_end_s(c, top_mhz_); });
        const Candidate* last = observation.candidates.empty() ? nullptr : &observation.candidates.back();
        // A table does not tell its length, and a sweep may run off the end of the data.
        length_s_ = observation.seconds > 0 || last == nullptr ? observation.seconds : sweep_end_s(*last, top_mhz_);
    }

    double begin_s = 0;  ///< on the rehearsal's clock

    [[nodiscard]] const Epoch& start() const { return observation_.header.start; }
    [[nodiscard]] double length_s() const { return length_s_; }
    [[nodiscard]] double next_s() const { return begin_s + std::min({candidate_s(), second_, length_s_}); }

    /// Returns whether there is another.
    bool step(Dispatcher& dispatcher) {
        const Header& header = observation_.header;
        if (!beam_) beam_ = std::make_unique<Dispatcher::Beam>(dispatcher, header);
        if (candidate_s() <= second_) {
            beam_->send(observation_.candidates[sent_++], {.rehearsal = true});
            return true;
        }
        const double reached_s = std::min(second_, length_s_);
        if (header.tsamp > 0) beam_->progress(static_cast<std::int64_t>(std::ceil(reached_s / header.tsamp)));
        second_ += std::ceil(length_s_ / most_steps);
        if (reached_s >= length_s_) beam_.reset();
        return beam_ != nullptr;
    }

private:
    [[nodiscard]] double candidate_s() const {
        if (sent_ == observation_.candidates.size()) return HUGE_VAL;
        return std::min(sweep_end_s(observation_.candidates[sent_], top_mhz_), length_s_);
    }

    Observation& observation_;
    double top_mhz_ = 0;
    double length_s_ = 0;
    double second_ = 1;
    std::size_t sent_ = 0;
    std::unique_ptr<Dispatcher::Beam> beam_;
};

/// `players` are in the order of their starts.
void close_pauses(std::vector<Player>& players) {
    double end_s = 0;
    for (std::size_t i = 0; i < players.size(); ++i) {
        if (i > 0) {
            const Player& before = players[i - 1];
            players[i].begin_s = std::min(end_s, before.begin_s + seconds_between(before.start(), players[i].start()));
        }
        end_s = std::max(end_s, players[i].begin_s + players[i].length_s());
    }
}

bool is_backed_up(const Dispatcher& dispatcher) {
    return std::ranges::any_of(dispatcher.counts().receivers,
                               [](const auto& r) { return !r.failing && r.queued > most_waiting; });
}

}  // namespace

void Rehearsal::started(const Header& header, std::size_t index, std::size_t count) {
    current_ = {.header = header, .seconds = 0, .candidates = {}};
    next_.started(header, index, count);
}

void Rehearsal::candidate(const Candidate& candidate) {
    if (candidate.reason.empty()) current_.candidates.emplace_back(candidate).cutout = {};
    next_.candidate(candidate);
}

void Rehearsal::finished(const Summary& summary) {
    const Header& header = current_.header;
    current_.seconds = header.samples < endless ? header.seconds() : summary.seconds_read;
    finished_.push_back(std::move(current_));
    next_.finished(summary);
}

void Rehearsal::send(Dispatcher& dispatcher, double speed, const std::function<void()>& poll) {
    std::ranges::stable_sort(finished_, {}, [](const Observation& o) { return seconds_between({}, o.header.start); });
    std::vector<Player> players(finished_.begin(), finished_.end());
    close_pauses(players);
    using Turn = std::pair<double, std::size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    for (std::size_t i = 0; i < players.size(); ++i) turns.emplace(players[i].next_s(), i);
    const Deadline began = Deadline::clock::now();
    while (!turns.empty()) {
        poll();
        const auto [due_s, i] = turns.top();
        const auto early = std::chrono::duration<double>(due_s / speed) - (Deadline::clock::now() - began);
        if (early.count() > 0 || is_backed_up(dispatcher)) {
            std::this_thread::sleep_for(early.count() > 0 && early < poll_pause ? early : poll_pause);
            continue;
        }
        turns.pop();
        if (players[i].step(dispatcher)) turns.emplace(players[i].next_s(), i);
    }
}

}  // namespace hd
