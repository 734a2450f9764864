#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/export.hpp"
#include "hd/header.hpp"
#include "hd/records.hpp"
#include "pipeline/live/triggers/blocks.hpp"
#include "pipeline/live/triggers/json.hpp"

namespace hd {

/// Which candidates become triggers. The limits are inclusive.
struct TriggerRules {
    double snr_min = 0;
    double dm_min = -HUGE_VAL, dm_max = HUGE_VAL;
    double width_min = 0, width_max = HUGE_VAL;  ///< s
    std::int64_t per_minute = 60;                ///< the most from one beam in any 60 s of its data; 0 is no limit
    double score_min = 0;                        ///< a candidate that has no score passes

    /// By all but the rate.
    [[nodiscard]] bool pass(const Candidate& candidate) const;
};

struct TriggerOptions {
    std::vector<std::string> receivers;          ///< as docs/triggers.md spells them
    std::vector<std::string> verdict_receivers;  ///< of JSON, that are told whether each trigger was confirmed
    TriggerRules rules;
    /// Off for beams that are compared afterwards, where a limit in each would leave out different events.
    bool rate_limits_all = true;  ///< or else only VOEvents
    VoeventOptions voevent;
    std::filesystem::path undelivered;  ///< is given a line for each trigger that a receiver did not get
    std::size_t queue = 4096;           ///< messages that may wait for each receiver
    double expiry_s = 10;               ///< how long a message is tried
    double flush_s = 2;                 ///< how long finish() waits for the receivers
};

/// Totals since the start. A receiver's include its verdicts.
struct TriggerCounts {
    struct Receiver {
        std::string name;
        std::int64_t delivered = 0, undelivered = 0, waiting = 0;
        std::int64_t queued = 0;  ///< messages, which for a coincidencer hold any number of triggers
        bool failing = false;     ///< the last attempt failed
    };
    std::int64_t passed = 0;
    std::int64_t filtered = 0;    ///< by the rules on S/N, DM and width
    std::int64_t limited = 0;     ///< by the rate limit
    std::int64_t unrecorded = 0;  ///< lines that the record of undelivered triggers could not take
    std::vector<Receiver> receivers;
};

class DeliveryQueue;
struct Message;

/// Sends triggers to receivers, each from a thread and a bounded queue of its own, so that none can hold up the search
/// or another receiver. Any thread may call it.
class Dispatcher {
public:
    class Beam;

    /// Throws ConfigError for a receiver or a rule that makes no sense, and OutputError for a file or folder that
    /// cannot be written. A receiver on the network need not be up yet.
    explicit Dispatcher(TriggerOptions options);
    Dispatcher(const Dispatcher&) = delete;
    Dispatcher& operator=(const Dispatcher&) = delete;
    /// Calls finish().
    ~Dispatcher();

    [[nodiscard]] TriggerCounts counts() const;

    /// Delivers what waits, for at most flush_s, records the rest and logs the totals. Every Beam must have gone.
    void finish();

private:
    struct Route;

    Route& route_to(const std::string& name);
    void record(const std::string& trigger, const std::string& receiver, const std::string& reason);
    void post_block(const Message& message);

    TriggerOptions options_;
    std::unique_ptr<DeliveryQueue> record_;
    std::vector<std::unique_ptr<Route>> routes_;
    std::atomic<std::int64_t> passed_ = 0, filtered_ = 0, limited_ = 0;
    bool has_coincidencer_ = false;
    bool finished_ = false;
};

/// One beam's way to a Dispatcher, for one observation. One thread at a time may call it, and no call waits for a
/// disk or the network.
class Dispatcher::Beam {
public:
    /// `style` is for a coincidencer.
    Beam(Dispatcher& dispatcher, Header header, const BlockStyle& style = {});
    Beam(const Beam&) = delete;
    Beam& operator=(const Beam&) = delete;
    ~Beam();

    /// Returns whether the candidate passed the rules and is within the rate, even if there is no receiver.
    /// A rejected candidate never does. An early trigger goes only to the receivers of JSON, and gives its id to the
    /// next with its trigger number.
    bool send(const Candidate& candidate, TriggerMarks marks = {});

    /// Takes a stream's later word on its provisional candidates. One that the rules kept back is sent once a revised
    /// or final fit passes them, and those fits are returned. Each that was sent gets its verdict when that is known.
    std::vector<Candidate> follow_up(const Records& records);

    /// Says that the search has come to this spectrum. A coincidencer expects a message from each beam for each
    /// block of data, with or without candidates, so it gets nothing until this is called or the Beam goes.
    void progress(std::int64_t samples);

private:
    struct Sent {
        double time_s, dm;  ///< the time is the data's
        float snr;
    };
    /// The last minute's triggers.
    struct Rate {
        std::deque<Sent> recent;
        double latest_s = -HUGE_VAL;

        bool admits(const Candidate& candidate, std::int64_t limit);
    };

    bool send_early(const Candidate& candidate, const TriggerMarks& marks);
    void post(const HeimdallBlock& block);
    void send_verdict(const Candidate& candidate, bool confirmed);

    Dispatcher& dispatcher_;
    Header header_;
    Rate rate_, early_rate_;
    std::int64_t withheld_ = 0;                      ///< by the rate limit, since the last that was sent
    std::map<std::int64_t, std::string> unsettled_;  ///< the ids of the triggers that await a verdict, by their numbers
    std::set<std::int64_t> kept_back_;  ///< the numbers of those that await one and have not passed the rules
    std::optional<HeimdallBlocks> blocks_;
    std::vector<std::string> in_block_;  ///< the open block's triggers
};

}  // namespace hd
