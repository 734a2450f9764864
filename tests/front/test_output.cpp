#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <locale>
#include <nlohmann/json.hpp>
#include <random>

#include "hd/error.hpp"
#include "hd/version.hpp"
#include "pipeline/results/tables/families.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/results/tables/tables.hpp"
#include "tests/front/helpers.hpp"

namespace hd::front {
namespace {

using Json = nlohmann::json;

Header small_header() {
    Header header;
    header.file = "a.fil";
    header.beam = 3;
    header.start = {.mjd = 60000, .seconds = 43200};
    header.tsamp = 64e-6;
    header.freq_mhz = {1500, 1490, 1480, 1470};
    header.channel_mhz = 10;
    header.samples = 1'000'000;
    return header;
}

Candidate at(double time_s) {
    Candidate candidate;
    candidate.time_s = time_s;
    return candidate;
}

void write_tables(const Header& header, const std::vector<Candidate>& candidates,
                  const std::vector<MaskedRegion>& masks = {}) {
    ResultFolder folder({.folder = "out", .overwrite = true});
    Tables tables(folder, header);
    for (const Candidate& candidate : candidates) tables.candidate(candidate);
    tables.masked(masks);
    tables.close();
    folder.commit();
}

// Makes the global locale write 1.234,5 while it lives.
class CommaLocale {
    struct Commas : std::numpunct<char> {
        char do_decimal_point() const override { return ','; }
        char do_thousands_sep() const override { return '.'; }
        std::string do_grouping() const override { return "\3"; }
    };
    std::locale before_ = std::locale::global(std::locale(std::locale::classic(), new Commas));

public:
    ~CommaLocale() { std::locale::global(before_); }
};

TEST_CASE("A candidate's row has every column, in any locale") {
    const Workplace here;
    const CommaLocale locale;
    Candidate c{.id = 1234,
                .time_s = 21.6,
                .snr = 16.5F,
                .snr_boxcar = 15.25F,
                .dm = 1475.5,
                .dm_error = 0.75F,
                .width_s = 0.002F,
                .freq_low_mhz = 1465,
                .freq_high_mhz = 1505,
                .members = 42,
                .features = {.zero_dm_ratio = 0.1F,
                             .peak_share = 0.2F,
                             .masked_share = 0.3F,
                             .noise = 1.4F,
                             .scatter_s = 0.5F,
                             .shadow_snr = 6},
                .cutout = {},
                .reason = {},
                .event = 7};
    Candidate rejected = c;
    rejected.reason = "shadow";
    write_tables(small_header(), {c, rejected});

    Row expected = {{"id", "1234"},
                    {"snr", "16.500"},
                    {"snr_boxcar", "15.250"},
                    {"time_s", "21.600000000"},
                    {"mjd", "60000.5002500000000"},
                    {"sample", "337500"},
                    {"dm", "1475.50000"},
                    {"dm_error", "0.75"},
                    {"width_s", "0.002"},
                    {"freq_low_mhz", "1465.0000"},
                    {"freq_high_mhz", "1505.0000"},
                    {"members", "42"},
                    {"beam", "3"},
                    {"file", "a.fil"},
                    {"measured", "1"},
                    {"zero_dm_ratio", "0.1"},
                    {"peak_share", "0.2"},
                    {"masked_share", "0.3"},
                    {"noise", "1.4"},
                    {"scatter_s", "0.5"},
                    {"shadow_snr", "6"}};
    const std::string manual = read_text(HODR_ROOT "/docs/outputs.md") + read_text(HODR_ROOT "/docs/score.md");
    const auto check = [&](const char* table) {
        const std::vector<Row> rows = read_table(table);
        REQUIRE(rows.size() == 1);
        for (const auto& [column, value] : expected) CHECK(rows[0].at(column) == value);
        for (const auto& cell : rows[0]) CHECK_THAT(manual, ContainsSubstring("`" + cell.first + "`"));
    };
    check("out/candidates.csv");
    expected["reason"] = "shadow";
    check("out/rejected.csv");
}

TEST_CASE("An MJD agrees with the time and the sample to a microsecond, for over a year") {
    const Workplace here;
    Header header = small_header();
    header.start.seconds = 86399.123456789;
    header.tsamp = 10e-6;
    std::mt19937_64 random(1);
    std::vector<Candidate> candidates = {at(-3.5), at(0), at(86400 - header.start.seconds)};
    for (int i = 0; i < 500; ++i) candidates.push_back(at(std::uniform_real_distribution(0.0, 4e7)(random)));
    write_tables(header, candidates);

    const std::vector<Row> rows = read_table("out/candidates.csv");
    REQUIRE(rows.size() == candidates.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const long double seconds = (std::stold(rows[i].at("mjd")) - header.start.mjd) * 86400 - header.start.seconds;
        CHECK(std::abs(seconds - candidates[i].time_s) < 0.1e-6);
        const long double into_sample = seconds - std::stold(rows[i].at("sample")) * header.tsamp;
        CHECK(into_sample > -0.1e-6);
        CHECK(into_sample < header.tsamp + 0.1e-6);
        CHECK(std::stod(rows[i].at("sample")) == std::floor(std::stod(rows[i].at("time_s")) / header.tsamp));
    }
}

TEST_CASE("An MJD carries across midnight in both directions") {
    CHECK(format_mjd({60000, 86399.999999999}) == "60001.0000000000000");
    CHECK(format_mjd({60000, 0}, -21600) == "59999.7500000000000");
    CHECK(format_mjd({60000, 2.5 * 86400}) == "60002.5000000000000");
    CHECK(format_mjd({0, 0}, -21600) == "-0.2500000000000");
}

TEST_CASE("A file's name stays one cell of text, and still names the file") {
    const Workplace here;
    const auto [name, cell] = GENERATE(table<std::string, std::string>({{"a,\"b\".fil", "a,\"b\".fil"},
                                                                        {"a\nb.fil", "a\nb.fil"},
                                                                        {"=1+2.fil", "./=1+2.fil"},
                                                                        {"+1.fil", "./+1.fil"},
                                                                        {"-1.fil", "./-1.fil"},
                                                                        {"@a.fil", "./@a.fil"},
                                                                        {"/=a.fil", "/=a.fil"}}));
    Header header = small_header();
    header.file = name;
    write_tables(header, {at(1)});
    CHECK(read_table("out/candidates.csv").at(0).at("file") == cell);
}

TEST_CASE("Masks are given in seconds, samples, channels and MHz, within the data") {
    const Workplace here;
    write_tables(small_header(), {},
                 {{.first_sample = 1000, .end_sample = 2000, .first_channel = 1, .end_channel = 3},
                  {.first_channel = 3, .end_channel = 4},
                  {.first_sample = 2'000'000, .end_channel = 4}});
    CHECK(read_text("out/masks.csv") ==
          "start_s,end_s,first_sample,last_sample,first_channel,last_channel,freq_low_mhz,freq_high_mhz\n"
          "0.064000,0.128000,1000,1999,1,2,1475.0000,1495.0000\n"
          "0.000000,64.000000,0,999999,3,3,1465.0000,1475.0000\n");
}

TEST_CASE("The summary is JSON with every setting and figure, whatever bytes the header has") {
    const CommaLocale locale;
    Header header = small_header();
    header.source_name = "\"B0531\xff";
    Settings settings;
    settings.zap = {"1-2"};
    const Summary summary{.device = "cpu",
                          .seconds_read = 64,
                          .seconds_searched = 60.5,
                          .bandwidth_mhz = 30,
                          .masked_share = 0.25,
                          .hits = 9000,
                          .groups = 8,
                          .accepted = 5,
                          .rejected = 3,
                          .bandpass = {},
                          .wall_s = 1.5,
                          .stage_s = {{"read", 0.5}}};
    Json json = Json::parse(summary_json({settings, {}}, header, summary));
    CHECK(json["version"].get<std::string>() == version);
    CHECK(json["settings"].size() == all_settings().size());
    CHECK(json["settings"]["zap"].dump() == R"(["1-2"])");
    CHECK(json["header"]["start_mjd"].dump() == R"("60000.5000000000000")");
    CHECK(json["header"]["ra_deg"].is_null());
    for (const char* key : {"version", "settings", "header", "inputs"}) json.erase(key);
    CHECK(json.dump() ==
          R"({"accepted":5,"bandwidth_mhz":30.0,"device":"cpu","groups":8,"hits":9000,"masked_share":0.25,)"
          R"("rejected":3,"seconds_read":64.0,"seconds_searched":60.5,"stage_s":{"read":0.5},"wall_s":1.5})");
}

TEST_CASE("A full disk is an error, whether it shows on writing or on closing") {
    const auto fill = [](std::size_t bytes) {
        TextFile file("/dev/full");
        file.write(std::string(bytes, 'x'));
        file.close();
    };
    CHECK_THROWS_MATCHES(fill(GENERATE(10, 1'000'000)), OutputError,
                         MessageMatches(ContainsSubstring("/dev/full: No space left")));
}

TEST_CASE("Earlier results stay until new ones are committed, and other files always") {
    const Workplace here;
    write_text("out/candidates.csv", "old");
    write_text("out/rejected.csv", "old");
    write_text("out/notes.txt", "mine");
    const auto before = contents("out");
    CHECK_THROWS_MATCHES(ResultFolder({.folder = "out"}), OutputError,
                         MessageMatches(ContainsSubstring("--overwrite")));
    CHECK(contents("out") == before);

    const bool commit = GENERATE(false, true);
    {
        ResultFolder folder({.folder = "out", .overwrite = true});
        write_text(folder.draft(candidates_name), "new");
        CHECK(read_text("out/candidates.csv") == "old");
        if (commit) folder.commit();
    }
    CHECK(contents("out") == (commit ? decltype(before){{"candidates.csv", "new"}, {"notes.txt", "mine"}} : before));
}

TEST_CASE("A run that was killed while it put its files in place blocks no other, however often that fails") {
    const Workplace here;
    write_text("out/rejected.csv", "moved");
    write_text("out/.unfinished/summary.json", "not yet moved");
    {
        const ResultFolder abandoned({.folder = "out"});
    }
    {
        ResultFolder folder({.folder = "out"});
        write_text(folder.draft(summary_name), "new");
        folder.commit();
    }
    CHECK(contents("out") == decltype(contents("out")){{"summary.json", "new"}});
}

TEST_CASE("Results with names of their own leave a search's files alone") {
    const Workplace here;
    write_text("out/summary.json", "search");
    write_text("out/.unfinished/run.sqlite-journal", "journal");
    const std::array<std::string_view, 1> names = {"other.csv"};
    {
        ResultFolder folder({.folder = "out"}, names);
        write_text(folder.draft(names[0]), "other");
        folder.commit();
    }
    CHECK(read_text("out/other.csv") == "other");
    CHECK(read_text("out/summary.json") == "search");
    CHECK(read_text("out/.unfinished/run.sqlite-journal") == "journal");
    CHECK_THROWS_AS(ResultFolder({.folder = "out"}, names), OutputError);
}

std::vector<FamilyMember> families_of(const std::vector<Candidate>& candidates, const Settings& settings) {
    Families families;
    for (const Candidate& candidate : candidates) families.add(candidate);
    return families.find(settings);
}

TEST_CASE("Two sources and interference make three families, apart on the map, however many candidates there are") {
    const std::size_t count = GENERATE(90, 9000);
    std::mt19937 random(5);
    std::normal_distribution<float> normal;
    std::vector<Candidate> candidates(count);
    for (std::size_t i = 0; i < count; ++i) {
        Candidate& c = candidates[i];
        c.id = static_cast<std::int64_t>(i) + 1;
        c.dm = std::array{57.0, 560.0, 0.5}[i % 3] * (1 + 0.005 * normal(random));
        c.snr = 12 * std::exp(0.3F * normal(random));
        c.width_s = 0.002F * std::exp(0.2F * normal(random));
        c.freq_low_mhz = 1200;
        c.freq_high_mhz = 1500;
        c.features.zero_dm_ratio = i % 3 == 2 ? 1 : 0.1F;
        c.reason = i % 3 == 2 ? "zero-dm" : "";
    }
    Settings settings;
    settings.families = GENERATE("dbscan", "kmeans");
    settings.family_count = 3;
    const std::vector<FamilyMember> found = families_of(candidates, settings);
    REQUIRE(found.size() == count);
    const auto distance = [](const FamilyMember& a, const FamilyMember& b) {
        return std::hypot(a.map_x - b.map_x, a.map_y - b.map_y);
    };
    std::size_t misplaced = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const auto nearest = std::ranges::min(std::span(found).first(90), {}, [&](const FamilyMember& other) {
            return other.id == found[i].id ? HUGE_VALF : distance(found[i], other);
        });
        misplaced += found[i].id != candidates[i].id || found[i].family != static_cast<int>(i % 3) ||
                     nearest.family != found[i].family;
    }
    CHECK(misplaced == 0);
    settings.threads = 1;
    CHECK(std::ranges::equal(found, families_of(candidates, settings),
                             [&](const FamilyMember& a, const FamilyMember& b) { return distance(a, b) == 0; }));
}

TEST_CASE("Families of no, one or three equal candidates are finite") {
    Settings settings;
    settings.families = GENERATE("dbscan", "kmeans");
    settings.family_count = GENERATE(0, 5);
    const std::size_t count = GENERATE(0, 1, 3);
    const std::vector<FamilyMember> found = families_of(std::vector(count, at(1)), settings);
    CHECK(found.size() == count);
    for (const FamilyMember& member : found) CHECK(std::isfinite(member.map_x + member.map_y));
}

TEST_CASE("A folder takes one run at a time, and the refused one disturbs nothing") {
    const Workplace here;
    ResultFolder first({.folder = "out"});
    write_text(first.draft(candidates_name), "first");
    CHECK_THROWS_MATCHES(ResultFolder({.folder = "out", .overwrite = true}), OutputError,
                         MessageMatches(ContainsSubstring("Another hodr")));
    first.commit();
    CHECK(read_text("out/candidates.csv") == "first");
}

}  // namespace
}  // namespace hd::front
