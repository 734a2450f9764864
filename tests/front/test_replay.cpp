#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <chrono>
#include <cmath>
#include <csignal>
#include <set>
#include <thread>

#include "hd/error.hpp"
#include "hd/replay.hpp"
#include "hd/simulate.hpp"
#include "pipeline/results/store/store.hpp"
#include "tests/front/helpers.hpp"
#include "tests/front/process.hpp"

namespace hd::front {
namespace {

const std::string quick_search = "search --device cpu --dm-max 600 --width-max 0.05 ";

double number(const Row& row, const char* column) { return std::stod(row.at(column)); }

/// Returns what it logged.
std::string succeed(const std::string& line) {
    const Ended ended = hodr(line);
    INFO(line << "\n" << ended.err);
    REQUIRE(ended.status == 0);
    return ended.err;
}

void check_fails(const std::string& line, int status, const std::string& message) {
    const Ended ended = hodr(line + " -o refused");
    CHECK(ended.status == status);
    CHECK_THAT(ended.err, ContainsSubstring(message));
    CHECK_FALSE(fs::exists("refused"));
}

void check_same_tables(const fs::path& a, const fs::path& b) {
    for (const char* name : {"candidates.csv", "rejected.csv", "masks.csv", "families.csv"}) {
        CHECK(read_text(a / name) == read_text(b / name));
    }
}

/// Writes a.fil: 20 pulses from S/N 9 to 150 at all DMs and widths, and with `interference` some of that too.
std::vector<Pulse> write_sky(bool interference, std::uint64_t seed = 1) {
    Simulation sky{.channels = 128, .fch1 = 1500, .foff = -2, .tsamp = 5e-4, .seconds = 22, .seed = seed};
    for (int i = 0; i < 20; ++i) {
        sky.pulses.push_back({.time_s = 1.013 + i,
                              .dm = 40.0 + 137 * i % 500,
                              .fwhm_s = 1e-3 * (1 + 7 * i % 12),
                              .snr = 9 * std::pow(1.16, 11 * i % 20)});
    }
    sky.alter = [&](std::int64_t first, std::span<float> spectra) {
        for (std::size_t i = 0; interference && i < spectra.size(); ++i) {
            const std::int64_t sample = first + static_cast<std::int64_t>(i / 128);
            if (sample % 7001 < 12) spectra[i] += sample % 2 == 0 ? 0.7F : 1.4F;
            if (sample % 5003 < 40 && i % 128 == 77) spectra[i] += 4;
        }
    };
    write_sigproc(*simulate(sky), "a.fil");
    return sky.pulses;
}

bool shows(const Row& row, const Pulse& pulse) {
    return std::abs(number(row, "time_s") - pulse.time_s) < 0.02 && std::abs(number(row, "dm") - pulse.dm) < 20;
}

std::set<std::string> times_in(const fs::path& table) {
    std::set<std::string> times;
    for (const Row& row : read_table(table)) times.insert(row.at("time_s"));
    return times;
}

TEST_CASE("A replay with unchanged settings needs no data and gives the same tables, and so does a replay of that") {
    const Workplace here;
    write_sky(true);
    write_text("bad.txt", "3 4 5\n");
    const std::string options = GENERATE("", "--start 2.5 --duration 15 --zap 100-110 --mask bad.txt --group kmeans",
                                         "--block-samples 700 --threshold 5.5 --families kmeans --no-clean");
    succeed(quick_search + "a.fil -o run " + options);
    REQUIRE(read_table("run/candidates.csv").size() >= 10);
    fs::remove("a.fil");
    fs::remove("bad.txt");
    CHECK_THAT(succeed("replay run -o again"), !ContainsSubstring(" groups "));
    check_same_tables("run", "again");
    succeed("replay again/run.sqlite -o again --overwrite " + options);
    check_same_tables("run", "again");
}

TEST_CASE("Each grouper finds every bright pulse with few extras, and a replay gives what a search gives") {
    const Workplace here;
    const std::vector<Pulse> pulses = write_sky(false, 7);
    const std::string group = GENERATE("snr", "min-label", "dbscan", "kmeans");
    succeed(quick_search + "a.fil -o first --group " + (group == "snr" ? "min-label" : "snr"));
    succeed(quick_search + "a.fil -o searched --group " + group);
    succeed("replay first -o replayed --group " + group);
    check_same_tables("searched", "replayed");

    const std::vector<Row> rows = read_table("replayed/candidates.csv");
    std::size_t found = 0;
    for (const Pulse& pulse : pulses) {
        const bool seen = std::ranges::any_of(rows, [&](const Row& row) { return shows(row, pulse); });
        CHECK((seen || pulse.snr < 12));
        found += seen ? 1 : 0;
    }
    CHECK(10 * (rows.size() - found) <= pulses.size());
}

TEST_CASE("Each grouper keeps two pulses apart whose sweeps cross") {
    const Workplace here;
    const std::vector<Pulse> pulses = {{.time_s = 1, .dm = 590, .fwhm_s = 0.01, .snr = 40},
                                       {.time_s = 1.2, .dm = 100, .fwhm_s = 0.004, .snr = 35}};
    write_sigproc(*simulate({.channels = 128, .fch1 = 1500, .foff = -4, .tsamp = 5e-4, .seconds = 4, .pulses = pulses}),
                  "a.fil");
    succeed(quick_search + "a.fil -o run --group " + GENERATE("snr", "min-label", "dbscan", "kmeans"));
    const std::vector<Row> rows = read_table("run/candidates.csv");
    REQUIRE(rows.size() == 2);
    CHECK((shows(rows[0], pulses[0]) && shows(rows[1], pulses[1])));
}

TEST_CASE("A higher threshold or a narrower range keeps just the candidates within it, and can be undone") {
    const Workplace here;
    write_sky(false);
    succeed(quick_search + "a.fil -o run");
    fs::remove("a.fil");
    succeed("replay run -o some --threshold 25 --dm-min 100 --dm-max 400 --width-max 0.01");
    std::set<std::string> expected;
    for (const Row& row : read_table("run/candidates.csv")) {
        if (number(row, "snr") >= 25 && std::abs(number(row, "dm") - 250) <= 150 && number(row, "width_s") <= 0.01) {
            expected.insert(row.at("time_s"));
        }
    }
    CHECK(expected.size() >= 3);
    CHECK(times_in("some/candidates.csv") == expected);
    CHECK_THAT(read_text("some/rejected.csv"), ContainsSubstring(",out-of-range\n"));
    write_text("back.toml", "threshold = 7\ndm_min = 0\ndm_max = 600\nwidth_max = 0.05\n");
    succeed("replay some -o all --config back.toml");
    check_same_tables("run", "all");
}

TEST_CASE("A lower threshold measures more groups if the data are unchanged, and otherwise says that it cannot") {
    const Workplace here;
    write_sky(false);
    succeed(quick_search + "a.fil -o run --threshold 16 --start 0.5");
    const std::size_t before = read_table("run/candidates.csv").size();
    const std::string replay = "replay run --threshold 12.5 -o ";
    CHECK_THAT(succeed(replay + "measured"), ContainsSubstring("measuring"));
    const std::vector<Row> measured = read_table("measured/candidates.csv");
    CHECK(measured.size() > before);
    succeed(quick_search + "a.fil -o direct --threshold 12.5 --start 0.5");
    CHECK(std::ranges::includes(times_in("direct/candidates.csv"), times_in("measured/candidates.csv")));

    fs::create_directory("moved");
    fs::copy("a.fil", "moved");
    const bool gone = GENERATE(false, true);
    gone ? void(fs::remove("a.fil")) : void(write_sky(false, 2));
    CHECK_THAT(succeed(replay + "guessed"), ContainsSubstring(gone ? "a.fil is not there" : "a.fil has changed"));
    const std::vector<Row> guessed = read_table("guessed/candidates.csv");
    CHECK(guessed.size() > before);
    CHECK(guessed.size() <= measured.size());
    CHECK(std::ranges::count(guessed, "1", [](const Row& row) { return row.at("measured"); }) ==
          std::ssize(times_in("run/candidates.csv")));

    succeed(replay + "found --data moved");
    check_same_tables("measured", "found");
    CHECK_THAT(succeed("replay measured -o kept"), !ContainsSubstring(" groups "));
    check_same_tables("measured", "kept");
}

TEST_CASE("A replay refuses what it cannot honour or read, and says what to do") {
    const Workplace here;
    write_observation("a.fil");
    succeed(quick_search + "a.fil -o run --dm-min 10");
    check_fails("replay run --threshold 4", 2, "None below S/N 5.");
    check_fails("replay run --dm-max 601", 2, "search the data again");
    check_fails("replay run --dm-min 5", 2, "dm_min = '5'");
    check_fails("replay run --width-max 1", 2, "width_max = '1'");
    check_fails("replay run --zap 5", 2, "zap = '5'");
    check_fails("replay run --no-clean", 2, "clean = 'false'");
    check_fails("replay nothing", 1, "nothing");
    check_fails("replay a.fil", 1, "a.fil");
    fs::create_directory("empty");
    check_fails("replay empty", 1, "holds no run.sqlite");

    const std::string whole = read_text("run/run.sqlite");
    const auto with_byte = [&](std::size_t at, char value) { return std::string(whole).replace(at, 1, 1, value); };
    write_text("newer.sqlite", with_byte(63, Store::format + 1));  // the last byte of SQLite's user_version
    check_fails("replay newer.sqlite", 1, "Use a newer hodr");
    write_text("other.sqlite", with_byte(71, 0));  // and of its application_id
    check_fails("replay other.sqlite", 1, "not a run of hodr");
    write_text("cut.sqlite", whole.substr(0, whole.size() / 2));
    check_fails("replay cut.sqlite", 1, "damaged");
}

TEST_CASE("A run of several observations replays in its own order, past one that is bad") {
    const Workplace here;
    write_observation("z.fil", 1);
    write_observation("b\xff.fil", 2);
    write_observation("a.fil", 3);
    const std::string files = GENERATE("z.fil a.fil", "a.fil b\xff.fil");
    succeed(quick_search + files + " -o run");
    CHECK(hodr("replay run missing -o again").status == 1);
    CHECK(read_table("again/candidates.csv").size() == 2);
    CHECK(read_text("again/candidates.csv") == read_text("run/candidates.csv"));
    check_same_tables("run/a", "again/a");
}

TEST_CASE("What a search had committed before it was stopped or killed opens and replays") {
    const Workplace here;
    write_hour("hour.fil");
    const int signal = GENERATE(SIGINT, SIGKILL);
    Hodr running(split("search hour.fil -o run --device cpu --threads 1 --dm-max 20000 --block-samples 4096"), {});
    // A copy shows what is committed without waiting for the lock, unless it is taken amid a write.
    const auto committed_s = [] {
        std::error_code early;
        fs::copy_file("run/run.sqlite", "copy.sqlite", fs::copy_options::overwrite_existing, early);
        try {
            return early ? 0 : Store("copy.sqlite").summary().seconds_read;
        } catch (const InputError&) {
            return 0.0;
        }
    };
    for (int i = 0; i < 3000 && committed_s() < 60; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    check_fails("replay run", 1, "still being written");
    running.send(signal);
    REQUIRE(running.wait().signal == signal);

    CHECK_FALSE(Store("run/run.sqlite").complete());
    CHECK_FALSE(fs::exists("run/candidates.csv"));
    CHECK(hodr("replay run -o run").status == 2);
    CHECK_THAT(succeed("replay run -o saved"), ContainsSubstring("did not finish"));
    const std::vector<Row> rows = read_table("saved/candidates.csv");
    REQUIRE(rows.size() >= 5);
    for (int i = 0; i < 5; ++i) CHECK(shows(rows[i], {.time_s = 2.0 + 4 * i, .dm = 200}));
}

TEST_CASE("PRESTO's tables of one observation replay together, by DM too if the band is given") {
    const Workplace here;
    const std::string names = "# DM      Sigma      Time (s)     Sample    Downfact\n";
    write_text("a_DM50.00.singlepulse", names + "50.00 20.00 1.000000 1000 4\n50.00 6.00 3.000000 3000 4\n");
    write_text("a_DM51.00.singlepulse", names + "51.00 12.00 0.999000 999 4\n");
    write_text("a_DM52.00.singlepulse", "");
    write_text("a_DM900.00.singlepulse", names + "900.00 15.00 1.001000 1001 4\n");
    const std::string replay =
        "replay a_DM50.00.singlepulse a_DM51.00.singlepulse a_DM52.00.singlepulse a_DM900.00.singlepulse ";
    succeed(replay + "-o banded --band 1200-1500MHz --group " + GENERATE("snr", "min-label", "dbscan", "kmeans"));
    const std::vector<Row> rows = read_table("banded/candidates.csv");
    REQUIRE(rows.size() == 2);
    const Row expected = {{"snr", "20.000"}, {"dm", "50.00000"}, {"sample", "1000"},           {"width_s", "0.004"},
                          {"members", "2"},  {"measured", "0"},  {"freq_low_mhz", "1200.0000"}};
    for (const auto& [column, value] : expected) CHECK(rows[0].at(column) == value);
    CHECK_THAT(succeed(replay + "-o plain"), ContainsSubstring("--band"));
    CHECK(read_table("plain/candidates.csv").size() == 1);
    check_fails("replay plain", 1, "Replay that table");
}

TEST_CASE("A table's beams are grouped apart, its times keep their MJDs, and a bad row is named") {
    const Workplace here;
    write_text("t.csv",
               "S/N;DM;time;width_samples;beam;mjd\n9;100;8.64;2;1;60000.5001\n11;100;8.64;2;2;60000.5001\n"
               "30;0;17.28;2;2;60000.5002\n");
    check_fails("replay t.csv", 1, "sample time");
    succeed("replay t.csv -o out --tsamp 0.001");
    const std::vector<Row> rows = read_table("out/candidates.csv");
    REQUIRE(rows.size() == 2);
    CHECK(rows[1].at("beam") == "2");
    CHECK(rows[1].at("width_s") == "0.002");
    CHECK(std::abs(number(rows[1], "mjd") - 60000.5001) < 1e-10);
    CHECK(read_table("out/t-beam02/rejected.csv").at(0).at("reason") == "zero-dm");
    write_text("bad.csv", "snr,dm,time_s,width_s\n9,100,1,0.002\n9,many,2,0.002\n");
    check_fails("replay bad.csv", 1, "bad.csv:3");
    write_text("empty.cand", "");
    succeed("replay empty.cand -o none");
    CHECK(read_table("none/candidates.csv").empty());
}

TEST_CASE("Real tables replay: Heimdall's, and PRESTO's into one candidate for each Crab pulse") {
    const char* data = std::getenv("HODR_TEST_DATA");
    const fs::path folder = data != nullptr ? data : "";
    if (!fs::exists(folder / "STARE")) SKIP("HODR_TEST_DATA has no tables");
    const Workplace here;
    Watcher watcher;
    const auto best_of = [&](const fs::path& table, const fs::path& out) {
        replay({&table, 1}, {.folder = out}, {}, watcher);
        return std::ranges::max(read_table(out / "candidates.csv"), {},
                                [](const Row& row) { return number(row, "snr"); });
    };
    const Row burst = best_of(folder / "STARE/heimdall.cand", "heimdall");
    CHECK(burst.at("snr") == "237.416");
    CHECK(burst.at("sample") == "84456");
    CHECK(best_of(folder / "singlepulse-visualizer/1099414416.singlepulse", "crab").at("time_s") == "941.697200000");

    // The table has rows of S/N 7 or more at 37 moments, 33 of them at the Crab's DM.
    const std::vector<Row> rows = read_table("crab/candidates.csv");
    CHECK(rows.size() == 37);
    CHECK(std::ranges::count_if(rows, [](const Row& row) { return std::abs(number(row, "dm") - 56.77) < 0.25; }) == 33);
    for (std::size_t i = 1; i < rows.size(); ++i)
        CHECK(number(rows[i], "time_s") - number(rows[i - 1], "time_s") > 0.5);
}

}  // namespace
}  // namespace hd::front
