#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "hd/group.hpp"
#include "hd/label.hpp"
#include "hd/replay.hpp"
#include "hd/run.hpp"
#include "hd/simulate.hpp"
#include "pipeline/live/ingest/ingest.hpp"
#include "pipeline/results/store/store.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/scratch.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

constexpr int beams = 6;
constexpr int pulses = 3;

/// Each beam has its own noise and DM.
std::vector<fs::path> write_beams(const fs::path& folder) {
    std::vector<fs::path> files;
    for (int beam = 0; beam < beams; ++beam) {
        Simulation sky{.channels = 256, .fch1 = 1500, .foff = -1, .tsamp = 256e-6, .seconds = 8};
        sky.seed = beam + 1;
        for (int i = 0; i < pulses; ++i)
            sky.pulses.push_back({.time_s = 1.5 + 2 * i, .dm = 100.0 * (beam + 1), .fwhm_s = 0.003, .snr = 30});
        write_sigproc(*simulate(sky), files.emplace_back(folder / (std::to_string(beam) + ".fil")), Flush::later);
    }
    return files;
}

Settings settings_for(const std::string& device) {
    Settings settings;
    settings.device = device;
    settings.dm_max = 800;
    settings.threshold = 9;
    return settings;
}

/// What the runs under a folder hold.
struct Found {
    explicit Found(const fs::path& folder) {
        for (const fs::path& path : find_stores(folder)) {
            const Store store(path);
            for (const Candidate& c : store.candidates()) {
                if (c.reason.empty()) accepted[store.origin().header.file].push_back({c.time_s, c.dm, c.snr});
            }
            const std::string device =
                nlohmann::json::parse(std::ifstream(path.parent_path() / "summary.json"))["device"];
            devices.insert(device.substr(0, device.find(' ')));
        }
    }

    std::map<std::string, std::vector<std::array<double, 3>>> accepted;  ///< by file
    std::set<std::string> devices;
};

void check_same(const Found& one, const Found& several) {
    REQUIRE(one.accepted.size() == beams);
    for (const auto& [file, candidates] : one.accepted) CHECK(candidates.size() == pulses);
    CHECK(several.accepted == one.accepted);
    CHECK(one.devices == std::set<std::string>{"cuda:0"});
    CHECK(several.devices.contains("cuda:0"));
    CHECK(several.devices.contains("cuda:1"));
}

}  // namespace

TEST_CASE("Live beams on several GPUs give the candidates and triggers of one", "[gpu]") {
    gpu_or_skip();
    const Scratch scratch;
    const std::vector<fs::path> files = write_beams(scratch.path);
    const auto ingest_on = [&](const std::string& device) {
        const fs::path triggers = scratch.path / (device + ".jsonl");
        ingest::Options options;
        options.sources.assign(files.begin(), files.end());
        options.folder = scratch.path / device;
        options.settings = settings_for(device);
        options.triggers.receivers = {triggers.string()};
        options.first_beam = 1;
        options.report = false;
        options.idle_s = 1;
        CHECK(ingest::run(options, {}, [] {}) == 0);
        std::ifstream lines(triggers);
        CHECK(std::count(std::istreambuf_iterator<char>(lines), {}, '\n') == beams * pulses);
        return Found(options.folder);
    };
    check_same(ingest_on("cuda:0"), ingest_on("cuda"));
}

TEST_CASE("Files on several GPUs give the candidates of one", "[gpu]") {
    gpu_or_skip();
    const Scratch scratch;
    const std::vector<fs::path> files = write_beams(scratch.path);
    const auto search_on = [&](const std::string& device) {
        Watcher watcher;
        Runner(settings_for(device)).run(files, {.folder = scratch.path / device, .report = false}, watcher);
        return Found(scratch.path / device);
    };
    check_same(search_on("cuda:0"), search_on("cuda"));
}

TEST_CASE("One thread labels hits on each GPU in turn", "[gpu]") {
    gpu_or_skip();
    std::vector<Hit> hits(20'000);
    for (int i = 0; i < std::ssize(hits); ++i)
        hits[i] = {1e-3 * i, static_cast<float>(100 + i % 7), 2e-3F, static_cast<float>(6 + i * 37 % 101), 0, 1e-3F};
    const Tolerances tolerances;
    const auto wanted = label(hits, tolerances, Labelling::snr, Device::cpu());
    for (const int gpu : {0, 1, 0, 1}) CHECK(label(hits, tolerances, Labelling::snr, Device::cuda(gpu)) == wanted);
}

}  // namespace hd
