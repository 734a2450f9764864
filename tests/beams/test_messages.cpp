// What comes from the network: valid messages cut anywhere, and messages that are damaged at random.

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "pipeline/live/coincide/messages.hpp"
#include "pipeline/live/coincide/rows.hpp"
#include "pipeline/live/triggers/blocks.hpp"
#include "pipeline/live/triggers/json.hpp"
#include "pipeline/live/triggers/link.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::beams {
namespace {

using Random = std::mt19937_64;

Header some_header(Random& random) {
    Header header;
    header.file = "a \"b\"\n\\c.fil";
    header.beam = 1 + static_cast<int>(random() % 200);
    header.start = {60000 + static_cast<std::int64_t>(random() % 999), static_cast<double>(random() % 86400'000) / 1e3};
    header.tsamp = 64e-6;
    header.freq_mhz = {1500, 1400, 1300};
    header.channel_mhz = 100;
    header.ra_deg = 10;
    header.dec_deg = -20;
    return header;
}

Candidate some_candidate(Random& random) {
    std::uniform_real_distribution<float> share;
    Candidate c;
    c.time_s = static_cast<double>(random() % 30'000'000'000'000) / 1e6;  // a year, in whole microseconds
    c.snr = 7 + 100 * share(random);
    c.dm = 1000 * share(random);
    c.width_s = 0.001F + 0.1F * share(random);
    c.freq_low_mhz = 1250;
    c.freq_high_mhz = 1550;
    return c;
}

/// Triggers and Heimdall's messages, end to end.
struct Traffic {
    std::string bytes;
    std::vector<std::string> contents;

    explicit Traffic(Random& random) {
        for (int i = 0; i < 4; ++i) {
            const Header header = some_header(random);
            if (random() % 2 == 0) {
                const Candidate c = some_candidate(random);
                bytes += trigger_json(header, c, {}) + "\n";
                contents.push_back(describe(header, c));
                continue;
            }
            HeimdallBlock block;
            while (random() % 3 != 0) block.rows.push_back(heimdall_row(some_candidate(random), header));
            bytes += block.message(header);
            contents.push_back(describe(heimdall_stamp(header), header.beam, block.rows));
        }
    }

    static std::string describe(const Header& header, const Candidate& c) {
        return fmt::format("{} {} {} {:.6f} {} {} {}", header.file, header.beam, format_mjd(header.start), c.time_s,
                           c.snr, c.dm, c.width_s);
    }

    static std::string describe(const std::string& stamp, int beam, const std::vector<HeimdallRow>& rows) {
        std::string text = fmt::format("{} {}\n", stamp, beam);
        for (const HeimdallRow& row : rows) text += row.line();
        return text;
    }
};

struct Decoded {
    std::vector<std::string> contents;
    std::vector<Trigger> triggers;
    std::vector<Report> reports;
    int complaints = 0;
};

Decoded decode(std::string_view bytes, Random& random) {
    Decoded out;
    const Recipient recipient{.trigger =
                                  [&](Trigger t) {
                                      out.contents.push_back(Traffic::describe(t.beam.header, t.candidate));
                                      out.triggers.push_back(std::move(t));
                                  },
                              .report =
                                  [&](Report r) {
                                      out.contents.push_back(Traffic::describe(r.start_stamp, r.beam, r.rows));
                                      out.reports.push_back(std::move(r));
                                  },
                              .complaint = [&](const std::string&) { ++out.complaints; }};
    Decoder decoder("test", recipient);
    while (!bytes.empty()) {
        const std::size_t size = std::min<std::size_t>(bytes.size(), 1 + random() % 300);
        decoder.feed(bytes.substr(0, size));
        bytes.remove_prefix(size);
    }
    decoder.end();
    return out;
}

std::string damaged(std::string text, Random& random) {
    constexpr auto tokens =
        std::to_array<std::string_view>({"-", "0", "e300", "e-300", "9999999999999999999", "nan", "null", "\"", "{",
                                         "[[[[", "\n", "\r", "\t", "\xff", "../", "<", "&#"});
    for (std::uint64_t edits = 1 + random() % 4; edits > 0 && !text.empty(); --edits) {
        const std::size_t at = random() % text.size();
        const std::uint64_t kind = random() % 8;
        if (kind < 4) text.insert(at, tokens[random() % tokens.size()]);
        if (kind == 4) text[at] = static_cast<char>(random());
        if (kind == 5) text.erase(at, random() % 20);
        if (kind == 6) text.insert(at, text.substr(random() % text.size(), 40));
        if (kind == 7) text.resize(at);
    }
    return text;
}

}  // namespace

TEST_CASE("Messages are read as they were sent, however they are cut") {
    Random random(1);
    for (int round = 0; round < 300; ++round) {
        const Traffic traffic(random);
        const Decoded decoded = decode(traffic.bytes, random);
        REQUIRE(decoded.contents == traffic.contents);
        REQUIRE(decoded.complaints == 0);
    }
}

TEST_CASE("Damaged messages give complaints, or detections that can be judged and written") {
    Random random(2);
    int complaints = 0;
    std::size_t events = 0;
    for (int round = 0; round < 5000; ++round) {
        const std::string bytes = damaged(Traffic(random).bytes, random);
        CAPTURE(round);
        const Decoded decoded = decode(bytes, random);
        REQUIRE(decode(bytes, random).contents == decoded.contents);
        complaints += decoded.complaints;

        const auto placed = [](Beam beam) {
            beam.pointing = std::make_shared<Pointing>();
            return std::make_shared<const Beam>(std::move(beam));
        };
        std::vector<Detection> detections;
        detections.reserve(decoded.triggers.size());
        for (const Trigger& t : decoded.triggers) detections.push_back(detection_of(placed(t.beam), t.candidate, {}));
        RowClock clock({});
        for (const Report& report : decoded.reports) {
            // The stamps name files.
            REQUIRE((report.start_stamp + report.block_stamp).find_first_not_of("0123456789-:") == std::string::npos);
            for (const HeimdallRow& row : report.rows) detections.push_back(clock.detection(placed({}), row));
        }
        Matcher matcher({});
        std::vector<Detection*> due;
        for (Detection& detection : detections) {
            REQUIRE(std::isfinite(detection.when_s + detection.candidate.snr + detection.candidate.width_s));
            matcher.add(*due.emplace_back(&detection));
        }
        for (const Coincidence& event : matcher.close(due)) events += event_line(event).ends_with('\n') ? 1 : 0;
        for (const Detection& detection : detections) REQUIRE(std::ranges::count(all_line(detection), '\t') == 13);
    }
    CHECK(complaints > 2500);
    CHECK(events > 5000);
}

TEST_CASE("A sender cannot make the decoder hold more than its limits") {
    Random random(3);
    const std::string trigger = trigger_json(some_header(random), some_candidate(random), {}) + "\n";
    for (const std::string& start :
         {std::string(Decoder::max_line_bytes + 1, '{') + "\n",
          std::string("2024-01-01-00:00:00 2024-01-01-00:00:00 0 01 999999999\n"),
          std::string("2024-02-30-00:00:00 2024-02-30-00:00:00 0 01 0\n"), std::string("POST / HTTP/1.1\r\n\r\n")}) {
        const Decoded decoded = decode(start + trigger, random);
        CHECK(decoded.contents.empty());
        CHECK(decoded.complaints == 1);
    }
    CHECK(decode("{\"a\":" + std::string(60000, '[') + "\n" + trigger, random).triggers.size() == 1);
}

TEST_CASE("A message that is cut short gives its whole rows") {
    Random random(4);
    const Decoded decoded = decode(
        "2024-01-01-00:00:00 2024-01-01-00:00:16 250000 12 3\r\n9.5 250100  16.0064 3 2 0.36 6 250096 250104\r\n7.4 25",
        random);
    REQUIRE(decoded.reports.size() == 1);
    REQUIRE(decoded.reports[0].rows.size() == 1);
    CHECK(decoded.reports[0].rows[0].sample == 250100);
    CHECK(decoded.reports[0].start.mjd == 60310);
    CHECK(decoded.complaints == 1);
}

TEST_CASE("Only a broker's acknowledgement counts as one") {
    const std::string ack =
        R"(<?xml version="1.0"?><t:Transport xmlns:t="x" role="ack"><Origin>a</Origin></t:Transport>)";
    CHECK_NOTHROW(check_acknowledgement(ack));
    CHECK_THROWS_AS(check_acknowledgement(R"(<Transport role="nak"/>)"), Refusal);
    Random random(5);
    int refused = 0;
    for (int round = 0; round < 5000; ++round) {
        const std::string reply = damaged(ack, random);
        try {
            check_acknowledgement(reply);
            REQUIRE(reply.find("\"ack\"") != std::string::npos);
        } catch (const OutputError&) {
            ++refused;
        }
    }
    CHECK(refused > 2500);
}

}  // namespace hd::beams
