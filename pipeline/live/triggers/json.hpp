#pragma once

#include <string>
#include <string_view>

#include "hd/candidate.hpp"
#include "hd/header.hpp"

namespace hd {

/// A trigger as one JSON object without a line end, as docs/triggers.md describes it.
std::string trigger_json(const Header& header, const Candidate& candidate, bool rehearsal);

/// The record's object for a trigger that was not delivered. `receiver` is empty if it was sent to none.
std::string undelivered_json(std::string_view trigger, std::string_view receiver, std::string_view reason);

}  // namespace hd
