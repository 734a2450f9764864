#include <spdlog/spdlog.h>

#include <catch2/generators/catch_generators.hpp>

#include "hd/mask.hpp"
#include "tests/input/files.hpp"

namespace hd::test {
namespace {

using namespace std::string_literals;
using Channels = std::vector<int>;

/// 100 channels of 1 MHz from 1499 down to 1400 MHz, or up from there, for 10 s.
Header band(bool descending = true) {
    Header header;
    header.file = "a.fil";
    header.start = {.mjd = 60000};
    header.tsamp = 0.01;
    header.channel_mhz = 1;
    header.samples = 1000;
    for (int c = 0; c < 100; ++c) header.freq_mhz.push_back(descending ? 1499 - c : 1400 + c);
    return header;
}

Channels channels_of(const std::vector<MaskedRegion>& regions) {
    Channels channels;
    for (const MaskedRegion& region : regions) {
        REQUIRE((region.first_sample == 0 && region.end_sample == MaskedRegion{}.end_sample));
        for (int c = region.first_channel; c < region.end_channel; ++c) channels.push_back(c);
    }
    return channels;
}

Channels zapped(const std::string& text, const Header& header = band()) {
    return channels_of(user_mask(header, {&text, 1}, {}));
}

std::vector<MaskedRegion> masked(const std::string& bytes, const std::string& prefix = "",
                                 const Header& header = band()) {
    static const Scratch scratch;
    const std::string name = prefix + scratch.write("bad.txt", bytes).string();
    return user_mask(header, {}, {&name, 1});
}

/// Intervals of a second. Channel 2 and interval 1 are bad throughout.
std::string rfifind(double mjd = 60000, int channels = 100) {
    std::string bytes = little(10.0) + little(4.0) + little(mjd) + little(1.0) + little(1400.0) + little(1.0);
    for (const int value : {channels, 5, 100, 1, 2, 1, 1, 1, 100, 3, 4, 100, 2, 2, 10, 11, 11, 10, 2, 50})
        bytes += little(value);
    return bytes;
}

}  // namespace

TEST_CASE("Zapping by channel and by frequency") {
    CHECK(zapped("10-12") == Channels{10, 11, 12});
    CHECK(zapped("9, 5;7 12 - 11,99") == Channels{5, 7, 9, 11, 12, 99});
    CHECK(zapped("1410-1412MHz") == Channels{87, 88, 89});
    CHECK(zapped("1410-1412MHz", band(false)) == Channels{10, 11, 12});
    CHECK(zapped("0,1.412 - 1.410 ghz") == Channels{0, 87, 88, 89});
    CHECK(zapped("1410.5MHz-1411.5MHz") == Channels{88});
    CHECK(zapped("1410.4-1410.6MHz") == Channels{88, 89});
    CHECK(zapped("1420.4MHz, 1498-1600MHz, 900MHz") == Channels{0, 1, 79});
    CHECK(zapped("").empty());
    const std::vector<std::string> several{"1-3", "2-5", "8"};
    CHECK(user_mask(band(), several, {}) ==
          std::vector<MaskedRegion>{{.first_channel = 1, .end_channel = 6}, {.first_channel = 8, .end_channel = 9}});
    const std::vector<std::pair<std::string, std::string>> bad{
        {"100", "0 to 99"},       {"1410-1420", "add MHz"}, {"1.5", "not a channel"},
        {"-3", "cannot read"},    {"5-", "cannot read"},    {"5kg", "cannot read"},
        {"1e999", "cannot read"}, {"5:9", "PRESTO"},        {"1410,1420MHz", "channel or a frequency"}};
    for (const auto& entry : bad)
        CHECK_THAT(error_of<ConfigError>([&] { zapped(entry.first); }), ContainsSubstring(entry.second));
}

TEST_CASE("A text mask reads the same however it was saved") {
    const std::string text =
        GENERATE("3 4 5 20", "3\n4\n5\n20\n",
                 "\xef\xbb\xbf"
                 "3\r\n4\r\n\r\n5\r\n20",
                 "3\r4\r5\r20\r", "# from last night\n3-5  # a radar\n20\n", "Bad channels\n\n3;4;5\n;;\n20;;\n",
                 "[3, 4, 5, 20]", "\"3\"\t\"4\"\t5\t20", "3.000e+00\n4.000e+00\n5.000e+00\n2.000e+01\n",
                 "-zap_chans 3 5 -zap_chans 20 20", "1494-1496 MHz\n20", "3..5 20", "79,94:96");
    CAPTURE(text);
    CHECK(channels_of(masked(text)) == Channels{3, 4, 5, 20});
}

TEST_CASE("Other programs' ways of counting channels") {
    CHECK(masked("").empty());
    CHECK(channels_of(masked("0:4:2")) == Channels{95, 97, 99});
    CHECK(channels_of(masked("1,2", "presto:")) == Channels{97, 98});
    CHECK(channels_of(masked("1,2", "channels:")) == Channels{1, 2});
    CHECK(channels_of(masked("1,2", "", band(false))) == Channels{1, 2});
    CHECK(channels_of(masked("1 100", "sigproc:")) == Channels{0, 99});
    std::string keep;
    std::string drop;
    for (int c = 0; c < 100; ++c) {
        keep += c == 7 ? "0\n" : "1\n";
        drop += c == 7 ? "1\n" : "0\n";
    }
    CHECK(channels_of(masked(keep)) == Channels{7});
    CHECK(channels_of(masked(drop, "drop:")) == Channels{7});
    const std::vector<std::pair<std::string, std::string>> bad{{"1,2,9", "presto:"},
                                                               {drop, "drop:"},
                                                               {keep + "1", "101 entries"},
                                                               {"1 5\n10 20\n", "range"},
                                                               {"1\r\n\r\n100", "bad.txt:3: 100"},
                                                               {"5 100", "sigproc:"},
                                                               {"1\n2\nthree\n", "bad.txt:3: cannot read 'three'"},
                                                               {"freq (MHz)\n14\n", "no unit"},
                                                               {"channels: 5 6\n7", "bad.txt:1:"},
                                                               {"channel\nNaN\n7", "bad.txt:2:"},
                                                               {"just words", "lists no channels"},
                                                               {"\xff\xfe"
                                                                "1\0\n\0"s,
                                                                "UTF-8"}};
    for (const auto& entry : bad) CHECK_THAT(error_of([&] { masked(entry.first); }), ContainsSubstring(entry.second));
}

TEST_CASE("An rfifind mask") {
    const std::int64_t always = MaskedRegion{}.end_sample;
    CHECK(masked(rfifind()) ==
          std::vector<MaskedRegion>{
              {0, always, 97, 98}, {100, 200, 0, 100}, {200, 400, 88, 90}, {300, 400, 49, 50}, {400, 500, 0, 100}});
    CHECK(masked(rfifind(60000 - 3.5 / 86400), "", band(false)) ==
          std::vector<MaskedRegion>{{0, always, 2, 3}, {0, 50, 10, 12}, {0, 50, 50, 51}, {50, 150, 0, 100}});
    CHECK_THAT(error_of([] { masked(rfifind(60001)); }), ContainsSubstring("covers none"));
    CHECK_THAT(error_of([] { masked(rfifind(60000, 96)); }), ContainsSubstring("96 channels"));
    CHECK_THAT(error_of([] { masked(rfifind().substr(0, 100)); }), ContainsSubstring("cut short"));
    CHECK_THAT(error_of([] { masked(rfifind() + "more"); }), ContainsSubstring("should end"));
}

TEST_CASE("Damaged masks are read or refused") {
    spdlog::set_level(spdlog::level::off);
    const std::string bytes = GENERATE(rfifind(), "title\n1-5, 9 # note\n1410.5-1.42GHz\n-zap_chans 3 4\n20:40:3\n"s);
    mutate(bytes, bytes.size(), 3000, [](const std::string& damaged) {
        const auto regions = masked(damaged);
        REQUIRE(std::ranges::all_of(regions, [](const MaskedRegion& r) {
            return r.first_sample >= 0 && r.first_sample < r.end_sample && r.first_channel >= 0 &&
                   r.first_channel < r.end_channel && r.end_channel <= 100;
        }));
    });
    spdlog::set_level(spdlog::level::info);
}

}  // namespace hd::test
