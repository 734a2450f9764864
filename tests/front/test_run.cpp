#include <cmath>
#include <nlohmann/json.hpp>

#include "hd/error.hpp"
#include "hd/run.hpp"
#include "hd/version.hpp"
#include "tests/front/helpers.hpp"

namespace hd::front {
namespace {

// Notes which observations are searched, and stops the run within one of them.
struct Witness : Watcher {
    struct Stop : std::exception {};
    std::vector<std::string> searched;
    std::string stop_at;

    void started(const Header& header, std::size_t /*index*/, std::size_t /*count*/) override {
        searched.push_back(header.file);
    }
    void candidate(const Candidate& /*candidate*/) override {
        if (searched.back() == stop_at) throw Stop();
    }
};

Settings quick(double threshold = 10) {
    Settings settings;
    settings.device = "cpu";
    settings.dm_max = 500;
    settings.threshold = threshold;
    return settings;
}

std::vector<Outcome> run(const std::vector<fs::path>& files, bool overwrite = false) {
    Watcher watcher;
    return Runner(quick()).run(files, {.folder = "out", .overwrite = overwrite}, watcher);
}

TEST_CASE("Observations get a folder each, whatever their names, and their rows are also in one table") {
    const Workplace here;
    const std::vector<fs::path> files = {"a/beam.fil", "b/beam.fil",         "beam-2.fil",
                                         "c/BEAM.fil", "candidates.csv.fil", "...fil"};
    const std::vector<std::string> folders = {"beam", "beam-3", "beam-2", "BEAM-4", "candidates.csv-2", "_.."};
    const auto time_s = [](std::size_t i) { return 1 + 0.25 * static_cast<double>(i); };
    for (std::size_t i = 0; i < files.size(); ++i) write_observation(files[i], time_s(i));

    const std::vector<Outcome> outcomes = run(files);
    const std::vector<Row> all = read_table("out/candidates.csv");
    REQUIRE(all.size() == files.size());
    for (std::size_t i = 0; i < files.size(); ++i) {
        CHECK(outcomes.at(i).folder == folders[i]);
        Row own = read_table("out/" + folders[i] + "/candidates.csv").at(0);
        CHECK(own.at("repeater").empty());
        own["repeater"] = all[i].at("repeater");
        own.insert(
            {{"folder", folders[i]}, {"version", std::string(version)}, {"settings", "dm_max=500 threshold=10"}});
        CHECK(own == all[i]);
        CHECK(all[i].at("file") == files[i].string());
        CHECK(std::abs(std::stod(all[i].at("time_s")) - time_s(i)) < 0.005);
    }
    const auto summary = nlohmann::json::parse(read_text("out/summary.json"));
    CHECK(summary["accepted"].get<int>() == 6);
    CHECK(std::abs(summary["seconds_read"].get<double>() - 24) < 1e-9);
    CHECK(contents("out").size() == 3 + 6 * files.size());
}

TEST_CASE("A bad file is recorded and the rest go on") {
    const Workplace here;
    write_text("bad.fil", "not data");
    write_observation("good.fil");
    const std::vector<Outcome> outcomes = run({"bad.fil", "missing.fil", "good.fil"});
    CHECK_THAT(outcomes.at(0).error, ContainsSubstring("bad.fil"));
    CHECK_THAT(outcomes.at(1).error, ContainsSubstring("missing.fil"));
    CHECK(outcomes.at(2).error.empty());
    CHECK(read_table("out/candidates.csv").size() == 1);
    CHECK(nlohmann::json::parse(read_text("out/summary.json"))["failed"].size() == 2);
    CHECK_FALSE(fs::exists("out/bad"));
}

TEST_CASE("A run in which nothing can be searched replaces nothing") {
    const Workplace here;
    write_observation("a.fil");
    run({"a.fil"});
    const auto before = contents("out");
    CHECK_THROWS_AS(run({"x.fil"}, true), InputError);
    CHECK_THROWS_AS(run({"x.fil", "y.fil"}, true), InputError);
    CHECK(contents("out") == before);
}

TEST_CASE("An interrupted run of several observations goes on where it stopped, if nothing has changed") {
    const Workplace here;
    const std::vector<fs::path> files = {"a.fil", "b.fil", "c.fil"};
    for (const fs::path& file : files) write_observation(file);
    Settings one_at_a_time = quick();
    one_at_a_time.threads = 1;
    Runner runner(one_at_a_time);
    Witness witness;
    runner.run(files, {.folder = "whole"}, witness);
    witness.stop_at = "b.fil";
    CHECK_THROWS_AS(runner.run(files, {.folder = "out"}, witness), Witness::Stop);
    CHECK(contents("out").size() == 6);
    CHECK(fs::exists("out/a/summary.json"));
    witness.stop_at.clear();
    witness.searched.clear();

    SECTION("unchanged") {
        runner.run(files, {.folder = "out"}, witness);
        CHECK(witness.searched == std::vector<std::string>{"b.fil", "c.fil"});
        CHECK(read_text("out/candidates.csv") == read_text("whole/candidates.csv"));
    }
    SECTION("other settings") {
        CHECK_THROWS_AS(Runner(quick(11)).run(files, {.folder = "out"}, witness), OutputError);
        CHECK(witness.searched.empty());
    }
    SECTION("a changed file") {
        fs::resize_file("a.fil", fs::file_size("a.fil") - 64);
        CHECK_THROWS_AS(runner.run(files, {.folder = "out"}, witness), OutputError);
        CHECK(witness.searched.empty());
    }
}

TEST_CASE("The settings reach the readers") {
    Settings settings;
    const InputOptions open = input_options(settings);
    CHECK_FALSE((open.signed_samples || open.high_bits_first || open.summed_products));
    settings.signedness = "unsigned";
    settings.bit_order = "high";
    settings.intensity = "sum";
    const InputOptions given = input_options(settings);
    CHECK(given.signed_samples == false);
    CHECK(given.high_bits_first == true);
    CHECK(given.summed_products == 2);
}

}  // namespace
}  // namespace hd::front
