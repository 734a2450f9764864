#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/live/coincide/detection.hpp"

namespace hd::beams {

/// One of hodr's JSON triggers.
struct Trigger {
    Beam beam;
    Candidate candidate;
    std::size_t fingerprint = 0;  ///< the same for a line that was sent twice
    bool follows_gap = false;     ///< its sender's rate limit has withheld some before it
};

/// What to say of a trigger that follows a gap.
std::string rate_complaint(const Trigger& trigger);

/// Whether a line of JSON is a verdict on a trigger, which may share a receiver with them.
inline bool is_verdict(std::string_view line) { return line.starts_with(R"({"verdict":)"); }

/// Throws InputError, whose message begins with `place`.
Trigger parse_trigger(std::string_view place, std::string_view line);

/// What a Heimdall client sends for one block.
struct Report {
    std::string start_stamp, block_stamp;
    Epoch start;
    int beam = 0;
    std::vector<HeimdallRow> rows;
};

/// Takes what a Decoder finds.
struct Recipient {
    std::function<void(Trigger)> trigger;
    std::function<void(Report)> report;
    std::function<void(const std::string&)> complaint;
};

/// Reads the bytes of one connection or datagram, however they are cut, as lines of JSON or Heimdall's messages.
/// A bad trigger or row is left out with a complaint. Its memory is bounded.
class Decoder {
public:
    static constexpr std::size_t max_line_bytes = 1 << 16;
    static constexpr std::int64_t max_rows = 1 << 18;

    /// `recipient` must outlive it.
    Decoder(std::string sender, const Recipient& recipient) : sender_(std::move(sender)), recipient_(recipient) {}

    /// Returns false once the sender is seen to speak neither protocol. All that follows is ignored.
    bool feed(std::string_view bytes);
    /// Passes on what there is of an unfinished message.
    void end();

    /// Those of the unfinished line and message.
    [[nodiscard]] std::size_t held_bytes() const {
        return pending_.capacity() + report_.rows.capacity() * sizeof(HeimdallRow);
    }

private:
    void take_line(std::string_view line);
    void begin_report(std::string_view line);

    std::string sender_;
    const Recipient& recipient_;
    std::string pending_;
    Report report_;
    std::int64_t rows_left_ = 0;
    bool given_up_ = false;
};

}  // namespace hd::beams
