#pragma once

#include <string>
#include <string_view>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd {

/// Sixteen hexadecimal digits, which are the same whenever the same beam sends the same pulse.
std::string trigger_id(const Header& header, const Candidate& candidate);

/// What a trigger says besides its pulse.
struct TriggerMarks {
    bool rehearsal = false;  ///< it is no news
    bool early = false;      ///< its sweep is still going, and another trigger follows when that has ended
    std::string id{};        ///< trigger_id(), unless it is given
};

/// A trigger as one JSON object without a line end, as docs/triggers.md describes it.
std::string trigger_json(const Header& header, const Candidate& candidate, const TriggerMarks& marks,
                         std::int64_t withheld = 0);

/// Likewise what became of a trigger. `confirmed` is its final candidate, or null if it was withdrawn.
std::string verdict_json(const Header& header, const std::string& id, const Candidate* confirmed);

/// The record's object for a trigger that was not delivered. `receiver` is empty if it was sent to none.
std::string undelivered_json(std::string_view trigger, std::string_view receiver, std::string_view reason);

}  // namespace hd
