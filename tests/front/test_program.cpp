#include <catch2/generators/catch_generators.hpp>
#include <chrono>
#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "hd/version.hpp"
#include "tests/front/helpers.hpp"
#include "tests/front/process.hpp"

namespace hd::front {
namespace {

const std::string search = "search --device cpu --dm-max 500 --threshold 10 -o out ";

void check_ends(const Ended& ended, int status, const std::string& message) {
    CHECK(ended.status == status);
    CHECK_THAT(ended.err, ContainsSubstring(message));
}

TEST_CASE("Help and the version go to standard output") {
    CHECK(hodr("--version").out == "hodr " + std::string(version) + "\n");
    const std::string command = GENERATE("search", "submit", "replay", "info", "plan", "simulate");
    CHECK_THAT(hodr("--help").out, ContainsSubstring("  " + command));
    const Ended help = hodr(command + " --help");
    CHECK(help.status == 0);
    CHECK_THAT(help.out, ContainsSubstring("Usage: hodr " + command));
}

TEST_CASE("Bad usage ends with status 2, names the cause and writes nothing") {
    const Workplace here;
    write_observation("a.fil");
    const auto [line, cause] = GENERATE(table<std::string, std::string>({
        {"", "Usage"},
        {"serach", "Did you mean search?"},
        {"search a.fil", "--output is required"},
        {"search -o out", "at least one file"},
        {"search a.fil -o out --dm_max=5", "Did you mean --dm-max?"},
        {"search a.fil -o out --thres 8", "Did you mean"},
        {"search a.fil -o out --threshold", "threshold"},
        {"search a.fil -o out --threshold 7,5", "'7,5' is not a number"},
        {"search a.fil -o out --dm-min -5", "dm_min = -5"},
        {"search a.fil -o out --dm-min 50 --dm-max 40", "above dm_max"},
        {"search a.fil -o out --device gpu", "auto|cpu|cuda"},
        {"search a.fil -o out --clean --no-clean", "contradict"},
        {"search a.fil -o out --config none.toml", "none.toml"},
        {"search a.fil -o out --zap some", "some"},
        {"submit a.fil -o out --tasks=-1", "--tasks"},
        {"submit a.fil -o out --sbatch time=60", "no option of sbatch"},
        {"replay a.cand -o out --band 1400", "1182-1582"},
        {"replay a.cand -o out --band 1400-1400", "two different edges"},
        {"simulate -o out --pulse dm:5", "dm:5"},
        {"simulate -o out --channels 1e12", "--channels"},
        {"simulate -o out --bits 3", "bits"},
        {"simulate out", "-o out"},
    }));
    const Ended ended = hodr(line);
    check_ends(ended, 2, cause);
    CHECK(ended.out.empty());
    CHECK_FALSE(fs::exists("out"));
}

TEST_CASE("A simulated pulse is described, planned for and found, in any time zone and locale") {
    const Workplace here;
    const Hodr::Conditions far_away{.variables = {"TZ=NZST-12", "LC_ALL=de_DE.UTF-8"}};
    const std::string simulate =
        "simulate -o a.fil --channels 128 --fch1 1500 --foff -2 --tsamp 0.0005 --seconds 4 "
        "--pulse time=1.5,dm=300,width=0.003,snr=40";
    REQUIRE(hodr(simulate).status == 0);
    check_ends(hodr(simulate), 1, "--overwrite");
    CHECK_THAT(hodr("info a.fil", far_away).out,
               ContainsSubstring("128 of 2 MHz") && ContainsSubstring("8000 spectra") &&
                   ContainsSubstring("MJD 60000.0000000000000 (2023-02-25 00:00:00 UTC)"));
    CHECK_THAT(hodr("info a.fil --signedness signed").out, ContainsSubstring("8-bit signed"));
    CHECK_THAT(hodr("plan a.fil --dm-max 432").out, ContainsSubstring("DM trials") && ContainsSubstring("at worst"));

    const Ended ended = hodr(search + "a.fil", far_away);
    check_ends(ended, 0, "1 accepted");
    CHECK_THAT(ended.err, !ContainsSubstring("\r"));
    const std::vector<Row> rows = read_table("out/candidates.csv");
    REQUIRE(rows.size() == 1);
    const double time_s = std::stod(rows[0].at("time_s"));
    CHECK(std::abs(time_s - 1.5) < 0.002);
    CHECK(std::abs(std::stod(rows[0].at("dm")) - 300) < 3);
    CHECK(std::abs((std::stold(rows[0].at("mjd")) - 60000) * 86400 - time_s) < 1e-6);
    CHECK_THAT(ended.out, ContainsSubstring("S/N") && ContainsSubstring(rows[0].at("time_s").substr(0, 4)));
    CHECK(contents("out").size() == 7);
}

TEST_CASE("A terminal gets a progress bar") {
    const Workplace here;
    write_observation("a.fil");
    check_ends(hodr(search + "a.fil", {.terminal = true}), 0, "% [00m:00s");
}

TEST_CASE("Flags override the TOML file, which overrides the defaults") {
    const Workplace here;
    write_observation("a.fil");
    write_text("my.toml", "dm_max = 900\nbands = 2\nclean = true\nzap = ['1']\n");
    REQUIRE(hodr(search + "a.fil --config my.toml --no-clean --zap 5 --zap 8-9 --threshold 12").status == 0);
    const auto settings = nlohmann::json::parse(read_text("out/summary.json"))["settings"];
    CHECK(settings["dm_max"].dump() == "500.0");
    CHECK(settings["bands"].dump() == "2");
    CHECK(settings["width_max"].dump() == "0.0");
    CHECK(settings["threshold"].dump() == "12.0");
    CHECK(settings["clean"].dump() == "false");
    CHECK(settings["zap"].dump() == R"(["5","8-9"])");
    CHECK_THAT(read_text("out/masks.csv"),
               ContainsSubstring(",5,5,") && ContainsSubstring(",8,9,") && !ContainsSubstring(",1,1,"));
}

TEST_CASE("Bad input ends with status 1, also when other files are searched") {
    const Workplace here;
    write_observation("a.fil");
    write_text("bad.fil", "not data");
    check_ends(hodr(search + "bad.fil"), 1, "bad.fil");
    check_ends(hodr("info bad.fil a.fil"), 1, "bad.fil");
    CHECK_FALSE(fs::exists("out"));
    check_ends(hodr(search + "bad.fil a.fil"), 1, "1 of 2 observations failed");
    CHECK(read_table("out/candidates.csv").size() == 1);
}

TEST_CASE("Without a GPU, cuda is a failure and auto says why it uses the CPU") {
    const Workplace here;
    write_observation("a.fil");
    const Hodr::Conditions no_gpu{.variables = {"CUDA_VISIBLE_DEVICES="}};
    check_ends(hodr(search + "a.fil --device cuda", no_gpu), 1, "Cannot use cuda");
    CHECK_FALSE(fs::exists("out"));
    // A small job does not ask for a GPU at all.
    CHECK_THAT(hodr(search + "a.fil --device auto", no_gpu).err, !ContainsSubstring("Using the CPU"));
    REQUIRE(hodr("simulate -o large.fil --seconds 1").status == 0);
    check_ends(hodr("search large.fil -o large --threads 1 --device auto", no_gpu), 0, "Using the CPU");
}

TEST_CASE("A full disk is a failure that leaves earlier results as they were") {
    const Workplace here;
    write_observation("a.fil");
    write_observation("b.fil");
    const std::string files = GENERATE("a.fil", "a.fil b.fil");
    // Full at the first byte, within a table, and within the store.
    const Hodr::Conditions full{.file_size_limit = GENERATE(0, 200, 100'000)};
    check_ends(hodr(search + files, full), 1, "Make room");
    CHECK_FALSE(fs::exists("out"));
    REQUIRE(hodr(search + files).status == 0);
    const auto before = contents("out");
    check_ends(hodr(search + files + " --threshold 11"), 1, "--overwrite");
    CHECK(contents("out") == before);
    check_ends(hodr(search + files), 0, "searched already");
    check_ends(hodr(search + files + " --overwrite", full), 1, "Make room");
    CHECK(contents("out") == before);
    CHECK(hodr(search + files + " --overwrite").status == 0);
}

TEST_CASE("A folder that cannot be written is a failure") {
    const Workplace here;
    write_observation("a.fil");
    SECTION("it is a file") {
        write_text("out", "mine");
        check_ends(hodr(search + "a.fil --overwrite"), 1, "Cannot write out");
        CHECK(read_text("out") == "mine");
    }
    SECTION("it is read-only") {
        fs::create_directory("out");
        fs::permissions("out", fs::perms::owner_read | fs::perms::owner_exec);
        check_ends(hodr(search + "a.fil"), 1, "Permission denied");
    }
}

TEST_CASE("Ctrl-C and kill leave nothing that looks whole, lose nothing, and do not block the next run") {
    const Workplace here;
    write_observation("a.fil");
    write_hour("hour.fil");
    const int signal = GENERATE(SIGINT, SIGTERM, SIGKILL);
    const bool earlier = GENERATE(false, true);
    if (earlier) REQUIRE(hodr(search + "a.fil").status == 0);
    const auto before = contents("out");

    Hodr running(split(search + "hour.fil --threads 1 --overwrite"), {});
    for (int ms = 0; ms < 60000 && !fs::exists("out/.unfinished/masks.csv"); ++ms)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    running.send(signal);
    CHECK(running.wait().signal == signal);
    auto after = contents("out");
    std::erase_if(after, [&](const auto& file) {
        const std::string& name = file.first;
        const bool store = name.starts_with(".unfinished/run.sqlite") || (name == "run.sqlite" && !earlier);
        return store || (signal == SIGKILL && name.starts_with(".unfinished/"));
    });
    CHECK(after == before);

    CHECK(hodr(search + (earlier ? "a.fil --overwrite" : "a.fil")).status == 0);
    CHECK(contents("out").size() == 7);
}

}  // namespace
}  // namespace hd::front
